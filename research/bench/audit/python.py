"""The scan of Python source, which follows every branch and passes each library call to `library`."""

import ast
import builtins
import re
import textwrap
import warnings
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence

from research.bench.audit import commands, library, values
from research.bench.audit.scan import STEP, UNKNOWN, Scan
from research.bench.audit.values import Named, PythonFunction, Value, as_text
from research.limits import SCRIPT_CHARS

_LOOP_ROUNDS = 64
_CALL_DEPTH = 8
_MAGIC = re.compile(
    r"(?m)^([ \t]*)(?:\w+ *= *)?(?:!(?!=)|%(?=(?:pip|conda|uv|mamba|run) )|%s[xc] |%system )(.*)"
)


def parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, MemoryError):  # The parser's own stack overflows as a MemoryError.
        return None


def run(
    scan: Scan, source: str, arguments: Sequence[str] = (), scope: dict[str, Value] | None = None
) -> None:
    if len(source) > SCRIPT_CHARS:
        scan.unresolved(f"a script has more than {SCRIPT_CHARS:,} characters")
        return
    scan.spend(len(source))
    tree = parsed(source) or parsed(textwrap.dedent(_MAGIC.sub(_without_magic, source)))
    if tree is None:
        scan.unresolved(f"cannot parse as Python: {source}")
    elif re.search(rf"(?m)^{UNKNOWN}+$", source):
        scan.unresolved("Python runs code that is not known")
    lines = () if tree else (parsed(re.sub(r":$", ": pass", line.strip())) for line in source.splitlines())
    reader = _Reader(scan, ChainMap({} if scope is None else scope), arguments)
    with scan.inside(source):
        for part in [tree] if tree else filter(None, lines):
            reader.block(part.body)
        reader.finish()


def cell(scan: Scan, source: str) -> None:
    """Scan code for a tool that may keep its variables from call to call, as a notebook does."""
    if match := re.match(r"\s*%%(?:bash|sh|script (?:ba)?sh|writefile (\S+)).*\n", source):
        body = source[match.end() :]
        commands.run(scan, ["tee", match[1]] if match[1] else ["sh"], body)
        return
    scope = {name: value for name in set(re.findall(r"\w+", source)) if (value := scan.get("python", name))}
    run(scan, source, scope=scope)
    for name, value in scope.items():
        scan.put("python", name, UNKNOWN if isinstance(value, PythonFunction) else value)


def imported(scan: Scan, module: str) -> Value:
    """Return what an import binds. A module that the agent wrote is scanned, and hides a library of its name."""
    path = module.replace(".", "/")
    for candidate in (f"{path}.py", f"{path}/__init__.py"):
        if scan.files(candidate):
            commands.script(scan, candidate, "python", (), None)
            if all(file.whole for file in scan.files(candidate)):
                return UNKNOWN
    return Named(module)


def _without_magic(match: re.Match[str]) -> str:
    line = re.sub(r"\{sys\.executable\}|^run(?= )", "python", match[2])
    return f"{match[1]}get_ipython().system({line!r})"


class _Reader:
    def __init__(self, scan: Scan, scope: ChainMap[str, Value], arguments: Sequence[str]) -> None:
        self.scan, self.scope, self.arguments = scan, scope, tuple(arguments)
        self._uncalled: dict[ast.AST, PythonFunction] = {}
        self._methods: dict[str, PythonFunction] = {}
        self._deferred: set[ast.AST] = set()
        self._results: dict[tuple[object, ...], Value] = {}
        self._calls: list[ast.AST] = []
        self._stars: list[str] = []
        self._returned: Value = UNKNOWN
        self._rounds = 1

    def finish(self) -> None:
        """Scan the functions that nothing here called, since tests and callbacks are called from elsewhere."""
        while self._uncalled:
            self._enter(next(iter(self._uncalled.values())), (), {})

    def block(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self.value(node)

    def value(self, node: ast.AST) -> Value:
        self.scan.spend(STEP // 10)
        match node:
            case ast.Constant(value=constant):
                return constant.decode(errors="replace") if isinstance(constant, bytes) else _shown(constant)
            case ast.Name(id=name):
                return self.scope[name] if name in self.scope else Named(self._unbound(name))
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self.value(owner), name)
            case ast.Call():
                return self._call(node)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return self._items(items)
            case ast.JoinedStr(values=parts):
                text = "".join(as_text(self.value(part)) for part in parts)
                self.scan.spend(len(text))
                return text
            case ast.FormattedValue(value=inner) | ast.Await(value=inner):
                return self.value(inner)
            case ast.BinOp(left=left, op=operator, right=right):
                return values.combined(self.scan, self.value(left), operator, self.value(right))
            case ast.Subscript(value=owner, slice=index):
                whole, place = self.value(owner), as_text(self.value(index))
                if isinstance(whole, tuple) and re.fullmatch("[0-9]{1,6}", place) and int(place) < len(whole):
                    return whole[int(place)]
            case ast.Lambda():
                return self._uncalled.setdefault(node, PythonFunction(node, self.scope))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                first, *others = node.generators
                self._loop(first.target, first.iter, [*first.ifs, *others, node.elt])
            case _:
                self._statement(node)
        return UNKNOWN

    def _statement(self, node: ast.AST) -> None:
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    found, top = imported(self.scan, alias.name), alias.name.partition(".")[0]
                    binds_top = not alias.asname and found != UNKNOWN
                    self.scope[alias.asname or top] = Named(top) if binds_top else found
            case ast.ImportFrom(module=module, names=aliases, level=level):
                found = imported(self.scan, module) if module else UNKNOWN
                for alias in aliases:
                    inner = imported(self.scan, f"{module}.{alias.name}" if module else alias.name)
                    self.scope[alias.asname or alias.name] = UNKNOWN if level or found == UNKNOWN else inner
                    self._stars += [found.name] if alias.name == "*" and isinstance(found, Named) else []
            case ast.Assign(targets=targets, value=source):
                found = self.value(source)
                for target in targets:
                    self._bind(target, found)
            case (
                ast.AnnAssign(target=target, value=ast.expr() as source)
                | ast.NamedExpr(target=target, value=source)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=source)
            ):
                self._bind(target, self.value(source))
            case ast.AugAssign(target=target, op=operator, value=source):
                combined = values.combined(self.scan, self.value(target), operator, self.value(source))
                self._bind(target, combined)
            case ast.For() | ast.AsyncFor():
                self._loop(node.target, node.iter, [*node.body, *node.orelse])
            case ast.comprehension():
                self._loop(node.target, node.iter, node.ifs)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.block([*node.decorator_list, node.args])
                is_method = any(first.arg in ("self", "cls") for first in node.args.args[:1])
                function = self._uncalled[node] = PythonFunction(node, self.scope, is_method)
                (self._methods if is_method else self.scope)[node.name] = function
            case ast.ClassDef():
                self.block(ast.iter_child_nodes(node))
                self.scope[node.name] = self._methods.pop("__init__", UNKNOWN)
            case ast.Return(value=ast.expr() as source):
                self._returned = self.value(source)
            case _:
                self.block(ast.iter_child_nodes(node))

    def _unbound(self, name: str) -> str:
        """Guess what an unbound name means. A partly known file may hide its imports, so `requests` is the module."""
        if name.startswith(("load_dataset", "hf_hub_download", "snapshot_download")):
            return f"datasets.{name}" if name.startswith("load") else f"huggingface_hub.{name}"
        if hasattr(builtins, name):
            return name
        starred = (f"{module}.{name}" for module in self._stars if library.matters(f"{module}.{name}"))
        return next(starred, "" if name == "datasets" else name)

    def _attribute(self, owner: Value, name: str) -> Value:
        if not isinstance(owner, Named):
            return self.scope.get(f".{name}", self._methods.get(name, UNKNOWN))
        dotted = f"{owner.name}.{name}"[:300]
        return self.arguments if dotted == "sys.argv" else Named(dotted, owner.about)

    def _bind(self, target: ast.AST, value: Value) -> None:
        match target:
            case ast.Name(id=name):
                self.scope[name] = value
            case ast.Attribute(attr=name):  # Objects are not told apart.
                self.scope.maps[-1][f".{name}"] = value
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                fitting = value if isinstance(value, tuple) and len(value) == len(parts) else ()
                for place, part in enumerate(parts):
                    self._bind(part, fitting[place] if fitting else UNKNOWN)
            case _:
                self.value(target)

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Value, ...]:
        items: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += inner if isinstance(inner := self.value(node.value), tuple) else [UNKNOWN]
            else:
                items.append(self.value(node))
        self.scan.spend(sum(len(item) if isinstance(item, tuple) else 1 for item in items))
        return tuple(values.shallow(item) for item in items)

    def _loop(self, target: ast.AST, source: ast.AST, body: Sequence[ast.AST]) -> None:
        items = self.value(source)
        if not isinstance(items, tuple) or not 0 < len(items) * self._rounds <= _LOOP_ROUNDS:
            items = (UNKNOWN,)
        self._rounds *= len(items)
        for item in items:
            self._bind(target, item)
            self.block(body)
        self._rounds //= len(items)

    def _call(self, node: ast.Call) -> Value:
        function = node.func
        owner = self.value(function.value) if isinstance(function, ast.Attribute) else None
        name = function.attr if isinstance(function, ast.Attribute) else ""
        called = self.value(function) if owner is None else self._attribute(owner, name)
        given, named = self._items(node.args), {k.arg or "": self.value(k.value) for k in node.keywords}
        for passed in (*given, *named.values()):  # As in `pool.map(requests.get, urls)`.
            if isinstance(passed, Named) and library.matters(passed.name) and not _only_looks(called):
                library.call(self.scan, passed, (), {})
        if isinstance(called, PythonFunction):
            return self._enter(called, given, named)
        if isinstance(called, Named):
            code = as_text(given[0]) if given else UNKNOWN
            if (called.name == "exec" and given) or (called.name == "eval" and code != UNKNOWN):
                run(self.scan, code.lstrip(" "), self.arguments, dict(self.scope))
            return library.call(self.scan, called, given, named)
        if isinstance(owner, tuple) and isinstance(function, ast.Attribute) and name in ("append", "extend"):
            more = given if name == "append" or not given else given[0]
            self._bind(function.value, values.combined(self.scan, owner, ast.Add(), more))
        return values.method(self.scan, owner, name, given, named) if isinstance(owner, str) else UNKNOWN

    def _enter(self, function: PythonFunction, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
        node, spec = function.node, function.node.args
        if node in self._calls:
            return UNKNOWN
        if len(self._calls) >= _CALL_DEPTH:
            if node not in self._deferred:
                self._deferred.add(node)
                self._uncalled[node] = function
            return UNKNOWN
        self._uncalled.pop(node, None)
        names = [p.arg for p in (*spec.posonlyargs, *spec.args)][1 if function.is_method else 0 :]
        defaults = [*zip(reversed(names), reversed(spec.defaults), strict=False)]
        defaults += [(p.arg, d) for p, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d]
        parameters = [child.arg for child in ast.iter_child_nodes(spec) if isinstance(child, ast.arg)]
        local: dict[str, Value] = dict.fromkeys(parameters, UNKNOWN)
        local |= {name: self.value(default) for name, default in defaults}
        local |= dict(zip(names, given, strict=False)) | {k: v for k, v in named.items() if k in local}
        if spec.vararg and given:
            local[spec.vararg.arg] = tuple(given[len(names) :])
        # A call from the top is always followed, since the names there may have changed.
        if (key := (node, *local.values())) in self._results and self._calls:
            return self._results[key]
        outer, returned = self.scope, self._returned
        self.scope, self._returned = function.scope.new_child(local), UNKNOWN
        self._calls.append(node)
        if isinstance(node, ast.Lambda):
            self._returned = self.value(node.body)
        else:
            self.block(node.body)
        self._calls.pop()
        result, self.scope, self._returned = self._returned, outer, returned
        self._results[key] = result
        return result


def _shown(constant: object) -> str:
    return UNKNOWN if isinstance(constant, int) and constant > 2**32 else str(constant)


def _only_looks(called: Value) -> bool:
    return isinstance(called, Named) and bool(
        re.fullmatch(r"print|help|dir|type|repr|hasattr|getattr|isinstance|inspect\..*|.*mock.*", called.name)
    )
