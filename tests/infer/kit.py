SYSTEM = """
event eNumber: (id: int, big: bool); event eNever; event eEnd;
fun Small(n: int) { assert n < 3, "too large"; }
machine Main { start state S { entry {
  var i: int;
  while (i < 3) { i = i + 1; announce eNumber, (id = i, big = choose(50) == 0); }
  announce eEnd; MORE
} } }
test tcMain [main = Main]: { Main };
"""


def monitor(name, body, **more):
    handler = f"on eNumber do (p: (id: int, big: bool)) {{ {body} }}"
    code = f"spec M observes eNumber {{ var m: map[int, int]; start state A {{ {handler} }} }}"
    return {"name": name, "specCode": code} | more


def written(name, code, **more):
    return {"name": name, "specCode": code} | more
