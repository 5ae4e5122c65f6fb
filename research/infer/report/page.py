"""An inference's report."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, get_args

from research._util.text import count
from research.infer import stored
from research.infer.report import tables
from research.infer.verdicts import Invariant, Name
from research.report import frame
from research.store.reader import Results
from research.store.records import Manifest

_PLOTTED = 12
_MOST_MUTANTS = 40
_IN_FULL = 100
_AS_ROWS = 300
"""The most members of a group that are shown as rows. The rest are counted."""
_ENDINGS = {"running": "is still running", "failed": "stopped on an error"}


class Group(NamedTuple):
    """Candidates under one heading."""

    in_full: Sequence[Invariant]
    as_rows: Sequence[Invariant]
    size: int

    @classmethod
    def of(cls, members: Sequence[Invariant]) -> "Group":
        return cls(members[:_IN_FULL], members[_IN_FULL : _IN_FULL + _AS_ROWS], len(members))


def _headline(manifest: Manifest, invariants: Sequence[Invariant], broken: int) -> str:
    if not invariants:
        return f"no verdict, since the inference {_ENDINGS.get(manifest.state, 'was interrupted')}"
    if holding := sum(each.rank is not None for each in invariants):
        answer = f"{count(holding, 'invariant holds', 'invariants hold')} within the bound"
    elif any(each.verdict == "INCONCLUSIVE" for each in invariants):
        answer = "no invariant was shown to hold"
    else:
        answer = "no invariant holds"
    return f"{answer}, and {count(broken, 'failure')} may show a bug" if broken else answer


def render(results: Results, run_id: str) -> str:
    manifest = results.status(run_id)
    invariants, facts = stored.invariants(results, manifest.run_id), stored.summary(results, manifest.run_id)
    leaders = [each for each in invariants if not each.duplicate_of]
    holding = [each for each in leaders if each.rank]
    failing = [each for each in leaders if each.verdict == "FAILS"]
    failing.sort(
        key=lambda each: (each.classification != "bug", tables.is_guess(each), -(each.confidence or 0))
    )
    suspects = sorted((e for e in failing if e.classification == "bug"), key=lambda e: -(e.confidence or 0))
    catchers = Counter(mutant for each in holding for mutant in each.mutants_caught)
    rest = {name: [each for each in leaders if each.verdict == name] for name in get_args(Name)}
    rest = {name: members for name, members in rest.items() if name not in ("HOLDS-BOUNDED", "FAILS")}
    rest["duplicate"] = [each for each in invariants if each.duplicate_of]
    broken = sum((each.confidence or 0) >= 0.5 for each in suspects)
    return frame.render(
        __package__,
        "infer.html",
        title=f"{manifest.settings['project']}: {_headline(manifest, invariants, broken)}",
        manifest=manifest,
        facts=facts,
        counts=Counter(each.verdict for each in invariants),
        bound=holding[0].bound if holding else None,
        plotted=holding[:_PLOTTED],
        holding=Group.of(holding),
        suspects=Group.of(suspects),
        dismissed=Group.of([each for each in failing if each.classification != "bug"]),
        rest={name: Group.of(members) for name, members in rest.items() if members},
        unfinished={test: why for test, why in facts.baseline.items() if why},
        mutants=sorted(facts.mutants, key=lambda mutant: -catchers[mutant]),
        most_mutants=_MOST_MUTANTS,
        catchers=catchers,
        label=tables.label,
    )
