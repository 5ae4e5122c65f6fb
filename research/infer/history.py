"""The results of earlier inferences about the same project."""

from functools import cached_property
from itertools import islice

from research.infer import stored
from research.infer.candidates import CandidateEntry, CandidateInvariant
from research.infer.sources import Sources
from research.infer.stored import InferenceSummary
from research.infer.tables import INVARIANTS
from research.infer.verdicts import CheckOutcome, Invariant
from research.store.reader import Results
from research.store.records import Manifest

_REMEMBERED = 30
_ASKED_AGAIN = ("INCONCLUSIVE", "COMPILE-ERR")


def _entry(checked: Invariant) -> CandidateEntry:
    if checked.malformed:
        return CandidateEntry(name=checked.name, source=checked.source, problem=checked.detail)
    candidate = CandidateInvariant(**checked.model_dump(include=set(CandidateInvariant.model_fields)))
    return CandidateEntry(name=checked.name, source=checked.source, candidate=candidate)


class InferenceHistory:
    def __init__(self, results: Results, sources: Sources) -> None:
        self._results, self._sources = results, sources

    @cached_property
    def _decided(self) -> list[Manifest]:
        """The inferences that have verdicts, newest first."""
        identity = self._sources.identity
        own = (m for m in self._results.manifests("infer") if m.settings["project_id"] == identity)
        return list(islice((m for m in own if m.verdict_counts), _REMEMBERED))

    def last_settings(self) -> dict[str, object]:
        return self._decided[0].settings | {"seed": self._decided[0].seed} if self._decided else {}

    def last_entries(self) -> list[CandidateEntry]:
        """Return the candidates of the last inference, as they were checked."""
        return [
            _entry(each) for m in self._decided[:1] for each in stored.invariants(self._results, m.run_id)
        ]

    def _complete_under(self, seal: str) -> list[str]:
        return [m.run_id for m in self._decided if m.seal == seal and m.state == "complete"]

    def summary(self, seal: str) -> InferenceSummary | None:
        return next((stored.summary(self._results, each) for each in self._complete_under(seal)), None)

    def outcomes(self, seal: str, wanted: set[str]) -> dict[str, CheckOutcome]:
        """Return the newest outcome for each of the `wanted` monitors' seals."""
        found: dict[str, CheckOutcome] = {}
        for run_id in self._complete_under(seal):
            if len(found) == len(wanted):
                break
            for row in self._results.invariants(run_id).to_pylist():
                if row["seal"] in wanted and row["seal"] not in found and row["verdict"] not in _ASKED_AGAIN:
                    found[row["seal"]] = CheckOutcome.model_validate(row)
        return found

    def held_before(self) -> dict[str, int]:
        """Return the code that held on other sources, with the most schedules that it held for."""
        others = [m.run_id for m in self._decided if m.settings["tree"] != self._sources.tree]
        table = self._results.table(others, "invariants", INVARIANTS, ["verdict", "spec_code", "bound"])
        held: dict[str, int] = {}
        for row in table.to_pylist():
            if row["verdict"] == "HOLDS-BOUNDED":
                held[row["spec_code"]] = max(held.get(row["spec_code"], 0), row["bound"]["schedules"])
        return held
