"""Reads the queue, and appends to it."""

import json
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from pydantic import ValidationError

from research import limits
from research._util.base_model import Frozen
from research._util.files import write_atomically
from research._util.text import brief
from research.errors import MalformedInput, ResearchError
from research.spec.fields import to_camel, to_snake
from research.spec.hypothesis import Hypothesis, Shared
from research.spec.problems import explain, parse_json, read_text
from research.spec.project import QUEUE, Project
from research.spec.space import Variant, is_template


class Entry(Frozen):
    """One element of the queue: a hypothesis, or what is wrong with it."""

    id: str
    position: int
    hypothesis: Hypothesis | None = None
    problem: str | None = None
    cause: str | None = None
    """The problem without the file and position that it starts with."""


@dataclass(frozen=True)
class Queue:
    elements: Sequence[Any]
    """The queue's elements, as they are written in the file."""
    entries: Sequence[Entry]

    @classmethod
    def read(cls, project: Project) -> Self:
        """Read the queue. If research.toml describes the whole project, the file need not exist yet."""
        is_unwritten = "scenarios" in project.defaults and not project.queue.exists()
        is_empty = is_unwritten and project.queue == project.root / QUEUE
        return cls.of([] if is_empty else read_raw(project.queue), project)

    @classmethod
    def of(cls, elements: Sequence[Any], project: Project) -> Self:
        return cls(elements, _validate(elements, project))

    @property
    def hypotheses(self) -> list[Hypothesis]:
        return [entry.hypothesis for entry in self.entries if entry.hypothesis]

    @property
    def templates(self) -> list[Hypothesis]:
        return [hypothesis for hypothesis in self.hypotheses if is_template(hypothesis)]

    @property
    def candidates(self) -> list[Entry]:
        """The entries that get a verdict."""
        return [entry for entry in self.entries if not (entry.hypothesis and is_template(entry.hypothesis))]

    @property
    def unexpanded(self) -> list[Hypothesis]:
        """The hypotheses with a space whose variants `propose` has not yet appended."""
        expanded = {h.parent for h in self.hypotheses if h.proposed_by == "space"}
        return [h for h in self.hypotheses if h.space and h.id not in expanded]

    def elements_for(self, variants: Iterable[Variant]) -> list[dict[str, Any]]:
        return [variant.element(self._by_id[variant.parent]) for variant in variants]

    def hypothesis(self, element: Mapping[str, Any], project: Project) -> Hypothesis:
        """Return the hypothesis that this element would be if it were appended, or raise `ValueError`."""
        return _hypothesis(dict(element), self._by_id, project.defaults)

    @cached_property
    def _by_id(self) -> dict[str, Any]:
        return {entry.id: self.elements[entry.position - 1] for entry in self.entries if entry.hypothesis}

    def extended(self, variants: Sequence[Variant], project: Project) -> Self:
        """Return the queue with these variants added. The file does not change."""
        return self.of([*self.elements, *self.elements_for(variants)], project) if variants else self


def lock_path(queue: Path) -> Path:
    return queue.with_name(f".{queue.name}.lock")


def read_raw(path: Path) -> list[Any]:
    if not path.exists():
        raise ResearchError(f"There is no queue at {path}. Run `research init`, or pass --queue.")
    return _elements(read_text(path), path)


def _elements(text: str, path: Path) -> list[Any]:
    data = parse_json(text, path)
    if not isinstance(data, list | dict):
        raise MalformedInput(f"{path} must hold an array of hypotheses, in [ and ].")
    if len(data) > limits.QUEUE_ENTRIES:
        raise MalformedInput(f"{path} has over {limits.QUEUE_ENTRIES:,} entries. Split it.")
    return data if isinstance(data, list) else [data]


def _validate(elements: Sequence[Any], project: Project) -> tuple[Entry, ...]:
    """Return an entry for each element, so that an invalid one never hides the others."""
    first: dict[str, tuple[int, dict[str, Any]]] = {}
    for position, element in enumerate(elements, 1):
        if isinstance(element, dict) and isinstance(element.get("id"), str):
            first.setdefault(element["id"], (position, element))
    by_id = {name: element for name, (_, element) in first.items()}
    source = project.show(project.queue)
    entries = []
    for position, element in enumerate(elements, 1):
        name = element.get("id") if isinstance(element, dict) else None
        label = brief(name, 100) if isinstance(name, str) and name.strip() else f"entry-{position}"
        try:
            if isinstance(name, str) and first[name][0] != position:
                raise ValueError(f"id: entry {first[name][0]} has it too; give each its own")
            hypothesis = _hypothesis(element, by_id, project.defaults)
            entries.append(Entry(id=label, position=position, hypothesis=hypothesis))
        except ValueError as error:
            cause = brief(explain(error) if isinstance(error, ValidationError) else str(error), 1000)
            problem = f"{source}, entry {position}: {cause}"
            entries.append(Entry(id=label, position=position, problem=problem, cause=cause))
    return tuple(entries)


def _hypothesis(element: Any, by_id: Mapping[str, dict[str, Any]], defaults: dict[str, Any]) -> Hypothesis:
    if not isinstance(element, dict):
        raise ValueError("must be an object, in { and }")
    merged = {key: value for key, value in element.items() if key != "$schema"}
    is_root = "parent" not in merged
    if is_root and defaults.get("parent") not in (None, merged.get("id")):
        merged["parent"] = defaults["parent"]
    inherited: dict[str, Any] = {}
    for source in (*filterfalse(_is_by_model, _ancestors(merged, by_id)), defaults):
        _inherit(inherited, {k: v for k, v in source.items() if to_snake(k) in Shared.model_fields})
    _inherit(merged, inherited)
    if "baseline" in defaults and merged["baseline"] is defaults["baseline"]:
        merged["has_project_baseline"] = True
    # Only a root takes the default space, or each variant would have variants of its own.
    if is_root and "space" in defaults and not _is_by_model(merged):
        merged.setdefault("space", defaults["space"])
    hypothesis = Hypothesis.model_validate(merged)
    if hypothesis.proposed_by == "model":
        given = Shared.model_validate(inherited)
        own = [key for key in Shared.model_fields if getattr(hypothesis, key) != getattr(given, key)]
        if own or hypothesis.space:
            key = to_camel([*own, "space"][0])
            raise ValueError(
                f"{key}: a model's proposal cannot set this. It comes from a person's parent or research.toml"
            )
    try:
        hypothesis.model_dump_json()
    except ValueError:
        raise ValueError(
            "holds half of a surrogate pair (\\ud800 to \\udfff); write whole characters"
        ) from None
    return hypothesis


def _is_by_model(element: Mapping[str, Any]) -> bool:
    return "model" in (element.get("proposedBy"), element.get("proposed_by"))


def _inherit(element: dict[str, Any], defaults: Mapping[str, Any]) -> None:
    for key, value in defaults.items():
        if to_snake(key) not in element and to_camel(to_snake(key)) not in element:
            element[key] = value


def _ancestors(element: dict[str, Any], by_id: Mapping[str, dict[str, Any]]) -> Iterable[dict[str, Any]]:
    seen: set[str] = set()
    while isinstance(name := element.get("parent"), str):
        if name not in by_id:
            raise ValueError(f"parent: the queue has no hypothesis {name!r}; restore it, or remove 'parent'")
        if name in seen or len(seen) >= limits.PARENT_DEPTH:
            raise ValueError(
                f"parent: {name!r} leads in a circle, or over {limits.PARENT_DEPTH} steps; remove 'parent'"
            )
        seen.add(name)
        element = by_id[name]
        yield element


def append(path: Path, elements: Sequence[Mapping[str, Any]]) -> list[str]:
    """Add the elements whose ids are new, and return those ids. The rest of the file keeps its bytes."""
    path.parent.mkdir(exist_ok=True)
    with FileLock(lock_path(path)):
        if not path.exists():
            write_atomically(path, b"[]")
        text = read_text(path)
        present = _elements(text, path)
        taken = {str(element.get("id")) for element in present if isinstance(element, dict)}
        new = [element for element in elements if element["id"] not in taken]
        if new:
            real = path.resolve()
            spliced = _splice(text, new, after_others=bool(present))
            write_atomically(real, spliced.encode(), mode=stat.S_IMODE(real.stat().st_mode))
    return [element["id"] for element in new]


def _splice(text: str, elements: Sequence[Mapping[str, Any]], *, after_others: bool) -> str:
    body = text.rstrip()
    head = body[:-1].rstrip() if body.endswith("]") else body.replace("{", "[{", 1)
    added = ",\n".join(
        "  " + json.dumps(element, indent=2, ensure_ascii=False).replace("\n", "\n  ") for element in elements
    )
    tail = f"{',' if after_others else ''}\n{added}\n]\n"
    return head + (tail.replace("\n", "\r\n") if "\r\n" in text else tail)
