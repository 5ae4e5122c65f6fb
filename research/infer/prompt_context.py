"""The description of the project that a prompt gives to a model, ours or an outside one."""

from collections.abc import Sequence

from research.infer.sources import Sources
from research.infer.verdicts import Invariant
from research.llm.prompts import prompt

ROOM = 60_000
"""The most characters of the project's files that a prompt quotes."""


def describe(sources: Sources, room: int = ROOM) -> str:
    quoted, others = {}, []
    for name, text in sources.with_docs().items():
        if len(text) <= room:
            quoted[name], room = text, room - len(text)
        else:
            others.append(name)
    return prompt(__package__, "context.md", program=sources.program, quoted=quoted, others=others[:200])


def rubric_prompt(context: str, invariants: Sequence[Invariant]) -> str:
    return prompt(__package__, "rubric.md", context=context, invariants=invariants)
