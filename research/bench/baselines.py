"""A baseline: a benchmark's run that a person has promoted, copied to a folder of its own."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from research._util.base_model import Frozen, digest
from research._util.text import count, some
from research.bench import constraints as rules
from research.bench import stored
from research.bench.attempts import BenchStudy
from research.bench.audit import audit
from research.bench.constraints import Constraints
from research.errors import Drifted, ResearchError, Tainted
from research.spec import differences
from research.store.folder import RUNS
from research.store.reader import Results

_RECORD = "baseline.json"


class Baseline(Frozen):
    run_id: str
    seal: str
    promoted_at: datetime
    forced: tuple[str, ...] = ()
    """What was wrong with the run, if it was promoted all the same."""
    constraints: Constraints | None = None
    files: dict[str, str]


def _hashes(folder: Path) -> dict[str, str]:
    paths = (path for path in sorted((folder / RUNS).rglob("*")) if path.suffix in (".json", ".parquet"))
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths
    }


def _objections(run: BenchStudy) -> list[ResearchError]:
    found: list[ResearchError] = []
    if unanswered := [a for a in run.attempts if a.status in ("unfinished", "transport-error")]:
        found.append(ResearchError(f"{count(len(unanswered), 'attempt')} of {run.id} have no answer"))
    elif unclean := [a.task for a in audit(run).attempts if a.state != "clean"]:
        found.append(Tainted(f"the audit of {run.id} is not clean, in {some(dict.fromkeys(unclean))}"))
    return found


def promote(
    results: Results,
    run_id: str | None,
    folder: Path,
    constraints: Constraints | None,
    *,
    force: bool = False,
) -> Baseline:
    run = stored.load(results, run_id)
    if folder.exists() and any(folder.iterdir()):
        raise ResearchError(
            f"{folder} is not empty, and a baseline is never overwritten. Name another folder."
        )
    if constraints and constraints.pinned:
        rules.check(constraints, run.sealed, None).require()
    objections = _objections(run)
    if objections and not force:
        raise type(objections[0])(f"Not promoted: {objections[0]}. Pass --force to promote it all the same.")
    place = f"{RUNS}/{run.id}"
    tables = [name for table in ("attempts", "reps") for name in results.rep_files(run.id, table)]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as work:
        draft = Path(work, "baseline")
        for name in (f"{place}/manifest.json", f"{place}/{stored.FROZEN}", *tables):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(results.folder.read(name))
        record = Baseline(
            run_id=run.id,
            seal=str(run.seal),
            promoted_at=datetime.now(UTC),
            forced=tuple(map(str, objections)),
            constraints=constraints,
            files=_hashes(draft),
        )
        (draft / _RECORD).write_text(record.model_dump_json(indent=2))
        (draft / ".gitattributes").write_text("* -text\n")  # Converted line ends would fail `verify`.
        draft.rename(folder)
    return record


def verify(folder: Path) -> tuple[Baseline, BenchStudy]:
    """Its files are those that were promoted, its seal fits, and its constraints hold."""
    try:
        record = Baseline.model_validate_json((folder / _RECORD).read_bytes())
    except FileNotFoundError:
        raise ResearchError(f"{folder} is no baseline. Make one with `research baseline promote`.") from None
    except ValidationError:
        raise Drifted(f"{folder / _RECORD} is damaged. Restore it, or promote the run again.") from None
    if changed := differences.between(record.files, _hashes(folder)):
        raise Drifted(f"The baseline {folder} was altered, in {some(d.path for d in changed)}. Restore it.")
    run = stored.load(Results(folder), record.run_id)
    if not digest(run.sealed) == run.seal == record.seal:
        raise Drifted(f"The seal of the baseline {folder} does not fit what it seals. Restore it.")
    if record.constraints and record.constraints.pinned:
        rules.check(record.constraints, run.sealed, None).require()
    return record, run
