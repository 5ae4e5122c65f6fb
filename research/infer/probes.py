"""Monitors and test cases as the checker gets them."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

from research.infer.language.declarations import Test
from research.infer.language.monitors import Monitor

SYSTEM = "project"
"""The folder that holds the user's files."""
WIRING = "wiring.p"


class Probe(NamedTuple):
    """A monitor or a canary, with its names made unique by the prefix."""

    prefix: str
    name: str
    code: str = ""

    @classmethod
    def of(cls, monitor: Monitor, prefix: str) -> Self:
        return cls(prefix, monitor.name, monitor.prefixed(prefix))

    @property
    def file(self) -> str:
        return f"monitors/{self.prefix}{self.name[:100]}.p"


Group: TypeAlias = Sequence[Probe]
"""A group is the monitors that watch one exploration."""


class Case(NamedTuple):
    """A test case. A declaration with parameters has several, whose names add a suffix to its own."""

    test: Test
    suffix: str

    @property
    def name(self) -> str:
        return self.test.name + self.suffix

    def copies(self, groups: Sequence[Group]) -> tuple[list[str], str]:
        """Return the names and the source of one copy of the test case for each group."""
        names = [f"Rt{number}x" for number in range(len(groups))]
        wired = (
            self.test.wired(name, (probe.prefix + probe.name for probe in group))
            for name, group in zip(names, groups, strict=True)
        )
        return [name + self.suffix for name in names], "\n".join(wired)


def project_file(probes: Group) -> str:
    listed = "".join(f"<PFile>{name}</PFile>" for name in (SYSTEM, WIRING, *(probe.file for probe in probes)))
    return f"<Project><ProjectName>Research</ProjectName><InputFiles>{listed}</InputFiles></Project>"


def split(probes: Group, parts: int) -> list[Group]:
    """Split the monitors into at most this many groups of about one size. No group is empty."""
    return [probes[start::parts] for start in range(min(parts, len(probes)))]
