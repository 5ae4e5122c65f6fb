"""Exports a hypothesis's change as a patch for `git apply`."""

import os
import posixpath
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from research._util.text import brief, printable
from research.errors import Rejected, ResearchError
from research.report.changes import Changes, FileChange, StoredQuestion
from research.store.folder import RUNS
from research.store.models import Verdict
from research.store.reader import Results, as_verdicts, no_verdict
from research.store.records import BEST_PATCH
from research.workspace import patches
from research.workspace.file_content import PIECE_BYTES, FileContent


@dataclass(frozen=True)
class Patch:
    verdict: Verdict
    notes: Sequence[str]
    """The notes for the person who applies the patch."""
    variables: Sequence[str]
    """The shell lines that set the treatment's environment."""
    diff: Callable[[], Iterable[bytes]] | None
    """A function that yields the diff in pieces, or `None` if no file changes."""

    def pieces(self) -> Iterator[bytes]:
        """Yield the patch, but only once all of it is made, since git would apply the first half alone."""
        try:
            with tempfile.TemporaryFile() as file:
                file.write(self._comment())
                file.writelines(self.diff() if self.diff else ())
                file.seek(0)
                yield from iter(partial(file.read, PIECE_BYTES), b"")
        except Rejected as error:
            raise ResearchError(f"Cannot make the patch: {error}.") from None
        except OSError as error:
            raise ResearchError(
                f"Cannot make the patch in {tempfile.gettempdir()}: {error.strerror}."
            ) from None

    def _comment(self) -> bytes:
        """Return the header, which git skips. Each line is marked, so that none can pass for part of the diff."""
        verdict = self.verdict
        lines = [
            f"{verdict.hypothesis_id}: {verdict.description}",
            f"Verdict: {verdict.verdict}. {verdict.reason}",
            f"Study {verdict.provenance.run_id}, seal {verdict.provenance.seal}",
            *self.advice(),
        ]
        comment = "".join(f"# {part}\n" for line in lines for part in printable(line).split("\n"))
        return comment.encode()

    def advice(self) -> list[str]:
        lines = [*(f"WARNING: {warning}" for warning in self.verdict.warnings), *self.notes]
        if self.variables:
            lines.append("It also needs these variables:" if self.diff else "To get its effect, set:")
        return [*lines, *(f"  {line}" for line in self.variables)]


def export(results: Results, hypothesis_id: str, run_id: str | None = None, *, force: bool = False) -> Patch:
    """Return a hypothesis's patch from the sweep `run_id`, or else from the newest that has its verdict."""
    verdict = _verdict(results, hypothesis_id, run_id)
    if verdict.provenance.seal is None:
        raise ResearchError(
            f"{brief(hypothesis_id)} never ran, so no change is recorded. "
            f"Its verdict is {verdict.verdict}: {verdict.reason}"
        )
    if verdict.verdict != "winner" and not force:
        raise ResearchError(
            f"{hypothesis_id} is not a winner. Its verdict is {verdict.verdict}: {verdict.reason} "
            "Pass --force to export it anyway."
        )
    if results.folder.exists(best := f"{RUNS}/{verdict.provenance.run_id}/{BEST_PATCH}"):
        note = "Apply it with `git apply`. For a repository, do so at its top."
        return Patch(verdict, [note], [], lambda: [results.folder.read(best)])
    changes = Changes(results)
    asked = changes.asked(verdict)
    files = changes.files(asked) if asked else None
    if asked is None or files is None:
        raise ResearchError(
            f"The change of {hypothesis_id} is recorded in {results.folder.place(RUNS)}/"
            f"{asked.origin if asked else verdict.provenance.run_id}, which is missing or incomplete. "
            "Restore it, or sweep again with --fresh."
        )
    changed = [change for change in files if change.original != change.treatment]
    prefix, place = _place(asked, verdict)
    pairs = [(change.path, change.original, change.treatment) for change in changed]
    diff = partial(patches.pieces, pairs, prefix) if changed else None
    return Patch(verdict, _notes(verdict, files, place if changed else None), _variables(asked), diff)


def _verdict(results: Results, hypothesis_id: str, run_id: str | None) -> Verdict:
    known: set[str] = set()
    for sweep in [results.resolve(run_id)] if run_id else reversed(results.some_run_ids()):
        table = results.verdicts(sweep)
        ids = table["hypothesis_id"].to_pylist()
        if hypothesis_id in ids:
            return as_verdicts(table.slice(ids.index(hypothesis_id), 1))[0]
        if not run_id and hypothesis_id in results.questions(sweep)["hypothesis_id"].to_pylist():
            raise ResearchError(
                f"The sweep {sweep} is measuring {brief(hypothesis_id)} again, and has not finished. "
                "Sweep again, or name an earlier sweep with --run."
            )
        known.update(ids)
    raise no_verdict(f"The sweep {sweep}" if run_id else str(results.path), hypothesis_id, known)


def _place(asked: StoredQuestion, verdict: Verdict) -> tuple[str, str]:
    """Return the prefix of the patch's paths, and a description of the folder in which to apply it."""
    if asked.repository_prefix or verdict.provenance.git_commit:
        return asked.repository_prefix, "at the top of the repository"
    workspace = posixpath.normpath(asked.workspace)
    if workspace.startswith(("/", "~")) or workspace.partition("/")[0] == "..":
        return "", f"in {workspace}"
    return "" if workspace == "." else f"{workspace}/", "in the project's folder"


def _notes(verdict: Verdict, files: Sequence[FileChange[FileContent]], place: str | None) -> list[str]:
    source = verdict.provenance
    notes = []
    if place is None:
        notes.append(f"{verdict.hypothesis_id} changes no file of the project, so there is nothing to apply.")
    else:
        commit = source.baseline_commit or source.git_commit
        measured = f" It was measured at {commit}." if commit else ""
        notes.append(f"Apply it with `git apply` {place}.{measured}")
    if any(change.baseline != change.original for change in files):
        notes.append(
            "Its baseline changed files too, so the gain is over that, not over the project as it was."
        )
    return notes


def _variables(asked: StoredQuestion) -> list[str]:
    """List all the treatment's variables, since it was never measured without those it shares with the baseline."""
    return [
        *(f"export {name}={_quoted(value)}" for name, value in sorted(asked.treatment_env.items())),
        *(f"unset {name}" for name in sorted(asked.baseline_env.keys() - asked.treatment_env.keys())),
    ]


def _quoted(value: str) -> str:
    if value.isprintable():
        return shlex.quote(value)
    plain = (c if c.isprintable() and c not in "\\'" else patches.octal(os.fsencode(c)) for c in value)
    return f"$'{''.join(plain)}'"
