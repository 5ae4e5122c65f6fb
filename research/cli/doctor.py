"""What is missing on this machine or in this project."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from research import limits, server
from research._util.home import home
from research._util.text import count, some
from research.cli.suggestions import check_line
from research.errors import ResearchError
from research.sandbox import backends, machine
from research.spec.project import Project
from research.spec.queue import Queue


@dataclass(frozen=True)
class Diagnosis:
    name: str
    state: Literal["ok", "absent", "problem"]
    """Only a `problem` keeps this project from being swept."""
    detail: str


def examine(queue: Path | None, sandbox: str | None) -> list[Diagnosis]:
    try:
        free = machine.free_disk()
    except OSError as error:
        return [
            Diagnosis("home", "problem", f"Cannot write to {home()}: {error.strerror}. Set RESEARCH_HOME.")
        ]
    advice = "" if free > limits.GIB else " Free some space, or set RESEARCH_HOME."
    checks = [
        Diagnosis(
            "home", "problem" if advice else "ok", f"{home()}, {free / limits.GIB:,.1f} GiB free.{advice}"
        )
    ]
    images: set[str | None] = {None}
    has_check = False
    try:
        project = Project.locate(queue, sandbox=sandbox)
        sandbox = project.options.sandbox
        if project.queue.exists() or queue:
            loaded = Queue.read(project)
            images = {hypothesis.sandbox_image for hypothesis in loaded.hypotheses} or images
            checks += _queue(project, loaded)
            has_check = any(hypothesis.check for hypothesis in loaded.hypotheses)
        else:
            checks.append(Diagnosis("queue", "absent", "There is none here. `research init` writes one."))
        if not (has_check or "check" in project.defaults) and (line := check_line(project.root)):
            advice = f"Nothing tests a change before it wins. Put this at the top of research.toml: {line}"
            checks.append(Diagnosis("check", "absent", advice))
    except ResearchError as error:
        checks.append(Diagnosis("queue", "problem", str(error)))
    return [*checks, *_sandboxes(sandbox, images), _git(), _prefect()]


def _queue(project: Project, queue: Queue) -> Iterator[Diagnosis]:
    sound = count(len(queue.hypotheses), "sound hypothesis", "sound hypotheses")
    yield Diagnosis("queue", "ok", f"{project.show(project.queue)} holds {sound}.")
    for entry in queue.entries:
        if entry.problem:
            yield Diagnosis("queue", "problem", f"{entry.problem}.")
    if unset := sorted({name for h in queue.hypotheses for name in h.secrets if not os.environ.get(name)}):
        yield Diagnosis("secrets", "problem", f"Set {some(unset, 10)} in the environment.")


def _sandboxes(override: str | None, images: set[str | None]) -> Iterator[Diagnosis]:
    try:
        needed = {backends.choose(override, image).name for image in images}
    except ResearchError:
        needed = set(backends.registered())
    if override and override not in backends.registered():
        yield Diagnosis(override, "problem", "There is no such sandbox.")
    for name in sorted(backends.registered()):
        try:
            yield Diagnosis(name, "ok", f"Version {backends.backend(name).check()}.")
        except ResearchError as error:
            yield Diagnosis(name, "problem" if name in needed else "absent", str(error))


def _git() -> Diagnosis:
    if program := shutil.which("git"):
        return Diagnosis("git", "ok", program)
    return Diagnosis("git", "absent", "Repositories and patches need it: `sudo apt-get install git`.")


def _prefect() -> Diagnosis:
    url = os.environ.get("PREFECT_API_URL")
    if url and not server.is_local(url):
        import httpx

        login, key = os.environ.get("PREFECT_API_AUTH_STRING"), os.environ.get("PREFECT_API_KEY")
        auth = httpx.BasicAuth(*login.partition(":")[::2]) if login else None
        try:
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            reply = httpx.post(f"{url.rstrip('/')}/flows/count", auth=auth, headers=headers, timeout=10)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return Diagnosis(
                "prefect", "problem", f"{url} does not answer ({error}). Start it, or unset PREFECT_API_URL."
            )
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            detail = f"{url} refuses. Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY to its login."
            return Diagnosis("prefect", "problem", detail)
        return Diagnosis("prefect", "ok", f"{url}, from PREFECT_API_URL.")
    if address := server.running():
        return Diagnosis("prefect", "ok", f"The local server runs at {address.url}.")
    return Diagnosis(
        "prefect", "ok", "The first sweep starts a local server, unless your Prefect profile names one."
    )
