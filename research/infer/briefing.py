"""What any model is told of the project, ours or an outside one."""

from collections.abc import Sequence

from research.infer.sources import Sources
from research.infer.verdicts import Invariant
from research.llm.prompts import prompt

ROOM = 60_000
"""Characters of the project's files."""


def of(sources: Sources, room: int = ROOM) -> str:
    quoted, others = {}, []
    for name, text in sources.with_docs().items():
        if len(text) <= room:
            quoted[name], room = text, room - len(text)
        else:
            others.append(name)
    return prompt(__package__, "briefing.md", program=sources.program, quoted=quoted, others=others[:200])


def rubric(briefing: str, invariants: Sequence[Invariant]) -> str:
    return prompt(__package__, "rubric.md", briefing=briefing, invariants=invariants)
