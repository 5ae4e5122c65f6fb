"""Real sweeps of dead code and comments in C programs, with and without the builds that follow a small win.

Usage: layout.py [SWEEPS]. At most 5% of sweeps may name a winner. It needs `cc`.
"""

import json
import random
import sys
from pathlib import Path

from bench_kit import figure, private_home

from research.flows import sweep

CHANGES = 6
_PROGRAM = """#include <stdio.h>
#include <time.h>
static unsigned char data[4096];
/* DEAD */
__attribute__((noinline)) unsigned long work(unsigned long sum) {{
{work}
  return sum;
}}
/* DEAD */
static double now(void) {{
  struct timespec t;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
  return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}}
int main(void) {{
  for (int i = 0; i < 4096; i++) data[i] = i * i % 251;
  unsigned long sum = 0;
  double began = now();
  for (int lap = 0; lap < 4000; lap++) sum = work(sum);
  printf("{{\\"time_ms\\": %f, \\"sum\\": %lu}}\\n", now() - began, sum);
}}
"""
WORK = {
    "a sum": "  for (int i = 0; i < 4096; i++) sum += data[i] ^ i;",
    "a count": "  for (int i = 0; i < 4096; i++) if (data[i] == 7) sum = sum * 3 + i;",
    "a hash": "  for (int i = 0; i < 4096; i++) sum = (sum ^ data[i]) + (sum >> 7);",
}


def with_dead_code(source: str, chance: random.Random) -> str:
    """Return the source with a comment, or with a function that nothing calls."""
    statements = " ".join(f"*p += {chance.randrange(999)};" for _ in range(chance.randrange(1, 40)))
    dead = f"void unused_{chance.getrandbits(32)}(volatile int *p) {{ {statements} }}"
    added = f"/* {statements} */" if chance.random() < 0.2 else dead
    return source.replace("/* DEAD */", f"/* DEAD */\n{added}", 1)


def has_winner(root: Path, number: int, *, rebuild: bool) -> bool:
    chance = random.Random(number)
    source = with_dead_code(_PROGRAM.format(work=list(WORK.values())[number % len(WORK)]), chance)
    entries = [
        {
            "id": f"dead-{n}",
            "description": "Adds code that nothing runs.",
            "treatment": {"files": {"main.c": with_dead_code(source, chance)}},
            "setup": ["cc", "-O2", "-fno-tree-vectorize", "-o", "main", "main.c"],
            "scenarios": [{"id": "main", "command": ["./main"]}],
            "metrics": [{"name": "time_ms", "direction": "lower-is-better"}],
        }
        for n in range(CHANGES)
    ]
    (queue := root / "hypotheses" / "queue.json").parent.mkdir(parents=True)
    queue.write_text(json.dumps(entries))
    (root / "main.c").write_text(source)
    winners = [verdict for verdict in sweep(queue, rebuild=rebuild) if verdict.verdict == "winner"]
    for verdict in winners:
        print(f"{root.name}: {verdict.reason}", file=sys.stderr)
    return bool(winners)


if __name__ == "__main__":
    sweeps = int(sys.argv[1]) if sys.argv[1:] else 40
    with private_home() as folder:
        ours, plain = (
            sum(has_winner(folder / f"{rebuild}-{n}", n, rebuild=rebuild) for n in range(sweeps))
            for rebuild in (True, False)
        )
    figure(f"{sweeps} sweeps of dead code: with a winner", str(ours), f"{plain} with --no-rebuild", "5%")
