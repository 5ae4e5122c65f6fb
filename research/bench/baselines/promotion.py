"""Promotes a benchmark study to a baseline, which is a copy of it in a folder of its own."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from research._util.base_model import Frozen, digest
from research._util.text import count, some
from research.bench import stored
from research.bench.attempts import NO_ANSWER, BenchStudy
from research.bench.audit import audit
from research.bench.baselines import aliases, constraints
from research.bench.baselines.constraints import Constraints
from research.errors import Drifted, ResearchError, Tainted
from research.spec import differences
from research.spec.project import Project
from research.store.folder import RUNS
from research.store.reader import Results

_RECORD = "baseline.json"


class Baseline(Frozen):
    run_id: str
    seal: str
    promoted_at: datetime
    forced: tuple[str, ...] = ()
    """The objections to the study, if it was promoted in spite of them."""
    constraints: Constraints | None = None
    files: dict[str, str]


def _hashes(folder: Path) -> dict[str, str]:
    paths = (path for path in sorted((folder / RUNS).rglob("*")) if path.suffix in (".json", ".parquet"))
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths
    }


def _objection(study: BenchStudy) -> ResearchError | None:
    if unanswered := sum(attempt.status in NO_ANSWER for attempt in study.attempts):
        return ResearchError(f"{count(unanswered, 'attempt')} of {study.id} have no answer")
    if unclean := [attempt.task for attempt in audit(study).attempts if attempt.state != "clean"]:
        return Tainted(f"the audit of {study.id} is not clean, in {some(dict.fromkeys(unclean))}")
    return None


def promote(
    project: Project, run_id: str | None, to: Path | None, name: str | None, rules: str | None, *, force: bool
) -> tuple[Path, Baseline]:
    """Copy a study to a new folder, with the constraints file `rules`, and register it under `name`."""
    if name and aliases.plain_name(name) in aliases.read(project.root).baseline and not force:
        raise ResearchError(
            f"There is a baseline @{aliases.plain_name(name)}. Pass --force to point the name here."
        )
    results = Results(project.results)
    study = stored.load(results, Path(run_id).name if run_id else None)
    folder = to or project.root / "baselines" / study.id
    record = _copy(results, study, folder, constraints.read(rules, project.root) if rules else None, force)
    if name:
        aliases.assign("baseline", name, folder, project.root, replace=True)
    return folder, record


def _copy(
    results: Results, study: BenchStudy, folder: Path, rules: Constraints | None, force: bool
) -> Baseline:
    if folder.exists() and any(folder.iterdir()):
        raise ResearchError(
            f"{folder} is not empty, and a baseline is never overwritten. Name another folder."
        )
    if rules and rules.pinned:
        constraints.check(rules, study.sealed, None).require()
    if (objection := _objection(study)) and not force:
        raise type(objection)(f"Not promoted: {objection}. Pass --force to promote it all the same.")
    place = f"{RUNS}/{study.id}"
    tables = [name for table in ("attempts", "reps") for name in results.rep_files(study.id, table)]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as work:
        draft = Path(work, "baseline")
        for name in (f"{place}/manifest.json", f"{place}/{stored.FROZEN}", *tables):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(results.folder.read(name))
        record = Baseline(
            run_id=study.id,
            seal=str(study.seal),
            promoted_at=datetime.now(UTC),
            forced=(str(objection),) if objection else (),
            constraints=rules,
            files=_hashes(draft),
        )
        (draft / _RECORD).write_text(record.model_dump_json(indent=2))
        (draft / ".gitattributes").write_text("* -text\n")  # Converted line ends would fail `verify`.
        draft.rename(folder)
    return record


def verify(folder: Path) -> tuple[Baseline, BenchStudy]:
    """Return a baseline, after checking that its files are unchanged, its seal fits and its constraints hold."""
    try:
        record = Baseline.model_validate_json((folder / _RECORD).read_bytes())
    except FileNotFoundError:
        raise ResearchError(f"{folder} is no baseline. Make one with `research baseline promote`.") from None
    except ValidationError:
        raise Drifted(f"{folder / _RECORD} is damaged. Restore it, or promote the benchmark again.") from None
    if changed := differences.between(record.files, _hashes(folder)):
        raise Drifted(f"The baseline {folder} was altered, in {some(d.path for d in changed)}. Restore it.")
    study = stored.load(Results(folder), record.run_id)
    if not digest(study.sealed) == study.seal == record.seal:
        raise Drifted(f"The seal of the baseline {folder} does not fit what it seals. Restore it.")
    if record.constraints and record.constraints.pinned:
        constraints.check(record.constraints, study.sealed, None).require()
    return record, study


def choose(
    root: Path, rules: str | None, baseline: str | None
) -> tuple[Constraints | None, BenchStudy | None]:
    """Return the constraints and the baseline's study. By default, the constraints are the baseline's own."""
    record, study = verify(aliases.resolve("baseline", baseline, root)) if baseline else (None, None)
    inherited = record.constraints if record else None
    return constraints.read(rules, root) if rules else inherited, study
