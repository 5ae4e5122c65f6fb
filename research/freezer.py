"""Freezes a benchmark's spec or a sweep's queue, and checks either against constraints."""

from contextlib import closing
from pathlib import Path
from typing import Any

from research._util.base_model import Frozen
from research.bench.baselines import constraints, promotion
from research.bench.inputs.pinned_spec import RESOLVED, PinnedSpec
from research.bench.spec import Spec
from research.budget.account import Account
from research.errors import UsageError
from research.execution import caches
from research.sandbox import machine
from research.spec import frozen_file, yamlfile
from research.spec.fields import slug
from research.spec.frozen_file import SUFFIX, FrozenFile
from research.spec.project import Project
from research.store.manifests import versions
from research.sweep import frozen_queue


class Freeze(Frozen):
    seal: str
    frozen: Path
    provenance: Path


def pinned(source: Path, *, resolve: bool = True, **options: Any) -> tuple[FrozenFile, dict[str, Any]]:
    """Return the frozen file and the provenance that `freeze` would write."""
    is_queue = source.suffix.lower() == ".json"
    if not is_queue and any(value is not None for value in options.values()):
        raise UsageError(f"Those options are for a queue. A benchmark's are in {source}.")
    project = Project.locate(source, **options)
    with caches.in_use():
        if is_queue:
            return frozen_queue.freeze(project)
        spec = yamlfile.read(source, Spec)
        spec = spec.model_copy(update={"name": spec.name or slug(source.stem)[:100].strip("-") or "bench"})
        with closing(Account(project, "freeze")) as account:
            found = PinnedSpec.of(spec, source.parent.resolve(), project, account if resolve else None)
        return found.frozen(), found.provenance()


def freeze(
    source: Path | str, output: Path | str | None = None, *, resolve: bool = True, **options: Any
) -> Freeze:
    """Write the frozen file and its provenance, by default beside the source.

    `options` are a queue's `sandbox`, `seed`, `alpha`, `reps`, `max_reps` and `top_k`.
    """
    source = Path(source)
    target = Path(output) if output else source.with_name(source.stem + SUFFIX)
    if not target.name.endswith(SUFFIX):
        raise UsageError(f"A frozen file's name must end in {SUFFIX}, which keeps it out of workspaces.")
    if frozen_file.is_frozen(source):
        raise UsageError(f"{source} is frozen already. Pass the spec that it was made from.")
    frozen, facts = pinned(source, resolve=resolve, **options)
    frozen.write(target, source.parent, {"versions": versions(), "host": machine.hardware(), **facts})
    return Freeze(seal=frozen.seal, frozen=target, provenance=frozen_file.provenance_path(target))


def explain_queue(path: Path, file: FrozenFile) -> dict[str, Any]:
    """Return what running a frozen queue would measure, or raise `Drifted`."""
    queue = frozen_queue.admitted(Project.locate(**frozen_queue.options(path, file)))
    frozen_queue.check(path, file, queue)
    not_run = [entry.id for entry in queue.stopped]
    return {"seal": file.seal, "hypotheses": list(file.sealed), "not_run": not_run}


def check_constraints(spec: Path, rules: str | None, baseline: str | None) -> constraints.ConstraintCheck:
    """Check a spec, frozen or not. The endpoint is asked for the model's version only if that is compared."""
    chosen, study = promotion.choose(Project.locate(spec).root, rules, baseline)
    if chosen is None:
        raise UsageError("Pass --constraints, or a --baseline that was promoted with some.")
    resolve = chosen.pins(f"agent.{RESOLVED}") or bool(study and study.sealed["agent"].get(RESOLVED))
    frozen = FrozenFile.read(spec) if frozen_file.is_frozen(spec) else pinned(spec, resolve=resolve)[0]
    return constraints.check(chosen, frozen.sealed, study.sealed if study else None)
