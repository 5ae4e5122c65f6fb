"""Strict YAML: plain data only, no key twice, and no `no` that turns into false."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel

from research import limits
from research.errors import MalformedInput, ResearchError
from research.spec.problems import explaining, read_text

M = TypeVar("M", bound=BaseModel)
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.?)([eE][-+]?[0-9]+)?(?<![0-9]{30})",
}


class _Loader(yaml.SafeLoader):
    """A loader with YAML 1.2's scalars. Aliases are refused, since a few of them can stand for gigabytes."""

    yaml_implicit_resolvers: dict[Any, Any] = {
        None: [
            (f"tag:yaml.org,2002:{kind}", re.compile(f"(?:{pattern})$")) for kind, pattern in _SCALARS.items()
        ]
    }

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if (is_alias := self.check_event(yaml.AliasEvent)) or self._depth > limits.NESTING:
            mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
            deep = f"it nests too deeply, over {limits.NESTING} levels. Simplify it"
            problem = "an alias. Write the value out, or quote it" if is_alias else deep
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        found: dict[Hashable, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in found:
                problem = "a key is given twice, or is not text. Keep one plain key"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            found[key.value] = self.construct_object(value, deep=True)
        return found


def parse(text: str, path: Path) -> Any:
    try:
        return yaml.load(text.removeprefix("\ufeff"), _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = "a tab. Indent with spaces" if "'\\t'" in str(error.problem) else error.problem
        if odd := re.search(r"(?m)(?:^ *|:)\xa0", text):  # The parser stumbles only later.
            line = text.count("\n", 0, odd.end()) + 1
            cause = f"{cause}. Line {line} has a no-break space, where a plain one may be meant"
        raise MalformedInput(f"{path}{place}: {cause}.") from None
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, OverflowError, AttributeError) as error:
        cause = "it nests too deeply" if isinstance(error, RecursionError) else str(error).partition("\n")[0]
        raise MalformedInput(f"{path} is not valid YAML: {cause}.") from None


def read(path: Path, kind: type[M]) -> M:
    if not path.is_file():
        raise ResearchError(f"There is no file {path}.")
    if path.stat().st_size > limits.YAML_BYTES:
        raise MalformedInput(
            f"{path} is over {limits.YAML_BYTES // limits.MIB} MiB. Move long texts to files."
        )
    data = parse(read_text(path), path)
    if not isinstance(data, dict):
        raise MalformedInput(f"{path} must hold keys and values, as in `name: value`.")
    with explaining(MalformedInput, f"{path}: "):
        return kind.model_validate(data)


class _Dumper(yaml.SafeDumper):
    """A dumper that quotes any text which YAML 1.1 or the loader would read as another type."""

    yaml_implicit_resolvers = yaml.SafeDumper.yaml_implicit_resolvers | _Loader.yaml_implicit_resolvers

    def ignore_aliases(self, data: Any) -> bool:
        return True


def dump(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=False, width=120)
