"""The files and earlier results that an inference's options name, read before anything runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from research.infer import candidates
from research.infer.history import InferenceHistory
from research.infer.options import InferenceSettings, InferOptions
from research.infer.rank import Scores, Weights
from research.infer.sources import Sources
from research.infer.verdicts import Rubric
from research.spec.project import Project
from research.store.reader import Results


@dataclass(frozen=True)
class InferenceInputs:
    project: Project
    sources: Sources
    settings: InferenceSettings
    history: InferenceHistory
    entries: list[candidates.CandidateEntry]
    proposers: tuple[str, ...]
    rubrics: dict[str, Rubric]
    weights: Weights

    @classmethod
    def read(cls, options: InferOptions) -> Self:
        root = options.locate().root if "queue" in options.shared_values else Path()
        without = options.without and root / options.without
        sources = Sources.read(root / options.project.expanduser(), without)
        project = options.locate_beside(sources.folder)
        history = InferenceHistory(Results(project.results), sources)
        paths = [options.candidates] if isinstance(options.candidates, Path) else options.candidates
        entries = [entry for path in paths for entry in candidates.read(root / path)]
        rubrics = Scores.read(root / options.apply).by_name() if options.apply else {}
        weights = Weights.parse(options.weights)
        # Scores answer the last inference's prompt, so they go with its candidates and its bound.
        as_last = options.as_last or options.apply is not None
        settings = options.settings(history.last_settings() | {"proposers": ()} if as_last else {})
        if as_last and not paths and not settings.proposers:
            entries = history.last_entries()
        proposers = settings.proposers or (() if entries or paths else ("templates", "model"))
        return cls(project, sources, settings, history, entries, proposers, rubrics, weights)
