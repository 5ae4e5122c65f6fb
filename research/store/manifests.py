"""Making the manifest of a new study, and finding the study that it should continue."""

import platform
import secrets
import socket
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from research import __version__
from research.sandbox import machine
from research.store.lock import is_in_use
from research.store.models import Provenance
from research.store.reader import Results
from research.store.records import Manifest
from research.store.writer import new_run_id


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("scipy", "prefect")}
    return {"harness": __version__, "python": platform.python_version(), **libraries}


def provenance(run_id: str, seed: int, **more: object) -> Provenance:
    named = {f"{name}_version": number for name, number in versions().items()}
    return Provenance.model_validate({"run_id": run_id, "seed": seed, **named, **more})


def new_manifest(
    results: Results, flow: str, *, run_id: str | None = None, seed: int | None, **own: Any
) -> Manifest:
    """Return a new study's manifest. `own` has at least the seal, the settings and the git commit."""
    run_id = run_id or new_run_id(results.folder)
    own.setdefault("series", run_id)
    return Manifest(
        run_id=run_id,
        flow=flow,
        state="running",
        seed=secrets.randbits(32) if seed is None else seed,
        versions=versions(),
        host={"name": socket.gethostname(), **machine.hardware()},
        started_at=datetime.now(UTC),
        **own,
    )


def unfinished(results: Results, new: Manifest) -> Manifest | None:
    """Return the last study under this seal, if it did not finish and no process is working on it."""
    last = next((old for old in results.manifests(new.flow) if old.seal == new.seal), None)
    return last if last and last.state != "complete" and not is_in_use(results.folder, last.run_id) else None
