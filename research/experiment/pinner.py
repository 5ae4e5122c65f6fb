"""Pinning fixes a comparison's inputs by content: snapshots, patches, commits, data and the sandbox."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from research import limits
from research._util.base_model import digest
from research._util.home import home
from research._util.text import some
from research.errors import Rejected, TransportError
from research.experiment import reach
from research.experiment.questions import PinnedArm, PinnedBaseline, PinnedQueue, Question, Stopped
from research.experiment.seal import baseline_inputs, seals
from research.sandbox import backends
from research.sandbox.contract import Runtime, RuntimeRequest
from research.spec.hypothesis import Arm, Design, Hypothesis, is_dockerfile
from research.spec.project import CONFIG, QUEUE, Project
from research.spec.queue import Entry, lock_path
from research.workspace import data, git, layers, outputs, selection, trees
from research.workspace.merge import merged
from research.workspace.snapshot import snapshot, snapshot_commit
from research.workspace.submodules import require_same_absent
from research.workspace.trees import DELETED

PinRuntime = Callable[[str | None, RuntimeRequest], Runtime]
_IN_DATA = (
    "it changes {}, which no run would see, since `data` is mounted there; take that folder out of `data`"
)


def pin(project: Project, entries: Sequence[Entry], pin_runtime: PinRuntime = backends.pin) -> PinnedQueue:
    """Pin every entry. A sandbox that cannot start raises `TransportError` only if nothing is left to run."""
    if project.options.sandbox:
        backends.require(project.options.sandbox)
    outputs.remember_redirections()
    pinner = Pinner(project, [entry.hypothesis for entry in entries if entry.hypothesis], pin_runtime)
    questions, stopped = [], []
    for entry in entries:
        position, hypothesis = entry.position, entry.hypothesis
        if hypothesis is None:
            reason = f"{entry.problem}."
            stopped.append(Stopped(id=entry.id, position=position, verdict="malformed", reason=reason))
            continue
        try:
            questions.append(pinner.question(hypothesis, position))
        except Rejected as error:
            stopped.append(Stopped.of(hypothesis, position, "rejected", str(error)))
        except TransportError as error:
            stopped.append(Stopped.of(hypothesis, position, "transport-error", str(error)))
    unavailable = [entry.reason for entry in stopped if entry.verdict == "transport-error"]
    if unavailable and not questions:
        raise TransportError(unavailable[0])
    return PinnedQueue(questions=tuple(questions), stopped=tuple(stopped))


class Pinner:
    """A pinner reads each folder, commit and image once, so that all hypotheses see the same state of it."""

    def __init__(
        self, project: Project, designs: Sequence[Design], pin_runtime: PinRuntime = backends.pin
    ) -> None:
        self._pin = pin_runtime
        self._project = project
        self._place = cache(lambda name: (project.root / os.path.expanduser(name)).resolve())  # noqa: PTH111
        arms = [d.baseline for d in designs] + [d.treatment for d in designs if isinstance(d, Hypothesis)]
        patches = {arm.patch for arm in arms if arm.patch}
        folder = project.root / QUEUE.parent
        spare = (*folder.rglob("*.patch"), *folder.rglob("*.diff"))
        # Adding or editing one hypothesis must not change the workspace of all others.
        own = (project.queue, project.root / QUEUE, lock_path(project.queue), lock_path(project.root / QUEUE))
        self._left_out = {*own, project.root / CONFIG, *project.local_results, home()}
        self._left_out.update(spare, map(self._patch_path, patches))
        # Any arm could read held-out data that lies in the workspace, and so could a model.
        self._left_out.update(
            self._place(name) for d in designs if d.holdout for name in d.holdout.data.values()
        )
        self._working_tree = cache(self._snapshot)
        self._at_commit = cache(self._snapshot_commit)
        self._commit = cache(git.commit_of)
        self._require_same_absent = cache(require_same_absent)
        self._head = cache(git.head)
        self._prefix = cache(git.prefix)
        self._fingerprint = cache(data.fingerprint)
        self._runtime = cache(self._pin_runtime)

    def baseline(self, design: Design) -> PinnedBaseline:
        """Pin a baseline whose treatments are not known yet, or raise `Rejected`."""
        root, mounts = self._locate(design)
        with _applying("baseline"):
            commit = self._commit(root, design.baseline.git_ref) if design.baseline.git_ref else None
            start = self._start(design, root, frozenset(mounts.values()), commit, is_alone=True)
            baseline = self._changed(start, design.baseline, root)
        _check_mounts(mounts, baseline=baseline)
        return self._with_sandbox(design, root, mounts, baseline)

    def question(self, hypothesis: Hypothesis, position: int) -> Question:
        """Pin both arms of a hypothesis, or raise `Rejected`."""
        root, mounts = self._locate(hypothesis)
        baseline, treatment = self._arms(hypothesis, root, frozenset(mounts.values()))
        _check_mounts(mounts, baseline=baseline, treatment=treatment)
        pinned = self._with_sandbox(hypothesis, root, mounts, baseline)
        fields = dict(pinned) | seals(hypothesis, pinned, treatment, self._project.options.sealed)
        if left := baseline.left_out or treatment.left_out:
            fields["warnings"] = (
                f"Neither arm has the untracked {some(left)}. Use `git add` to include it.",
            )
        if _builds(hypothesis):
            # One treatment may edit what a build makes from another's file, and no file times suit both.
            kinds = {Path(path).suffix for path in treatment.workspace.differences(baseline.workspace)}
            fields["group"] = digest([pinned.group, sorted(kinds)])
        return Question(position=position, treatment=treatment, **fields)

    def _locate(self, design: Design) -> tuple[Path, dict[str, Path]]:
        """Return the workspace's folder and the data's mounts, after checking that all inputs are there."""
        root = self._place(design.workspace)
        if not root.is_dir():
            raise Rejected(f"the workspace {root} is not a folder")
        unset = [name for name in design.secrets if not os.environ.get(name)]
        if unset and not self._project.options.dask:  # A cluster's workers have their own secrets.
            raise Rejected(f"the secret {unset[0]} is not set in the environment")
        return root, self._mounts(design.data, root)

    def _with_sandbox(
        self, design: Design, root: Path, mounts: dict[str, Path], baseline: PinnedArm
    ) -> PinnedBaseline:
        image = design.sandbox_image
        tree = baseline.workspace.base if image and is_dockerfile(image) else ""
        runtime = self._runtime(image, root, tree, design.resources.gpus)
        if isinstance(runtime, TransportError):
            raise runtime.with_traceback(None)
        fingerprints = {place: self._fingerprint(source) for place, source in mounts.items()}
        held_out = self._held_out(design, root, mounts)
        _check_mounts(held_out, baseline=baseline)
        further = {place: self._fingerprint(source) for place, source in held_out.items()}
        sealed = baseline_inputs(design, baseline, runtime, fingerprints, further)
        return PinnedBaseline(
            design=design,
            baseline=baseline,
            runtime=runtime,
            mounts=mounts,
            held_out_mounts=held_out,
            repository_prefix=self._prefix(root),
            git_commit=self._head(root),
            sealed=sealed,
            group=digest(sealed),
        )

    def _patch_path(self, name: str) -> Path:
        beside_queue = self._project.queue.parent / name
        path: Path = self._place(name)
        return beside_queue if beside_queue.is_file() and not path.exists() else path

    def _snapshot(self, root: Path, mounted: frozenset[Path], *, builds: bool, is_alone: bool) -> PinnedArm:
        tree, untracked = snapshot(root, self._left_out | mounted, builds=builds, hidden_edits=is_alone)
        # What an earlier run left, such as a cache, would spare this arm work that the commit has to do.
        left = set() if is_alone else {path for path in untracked if not reach.is_source(path)}
        if left:
            tree = trees.compose({path: tree for path in trees.listing(tree) if path not in left})
        files = layers.lay(tree, files={})
        return PinnedArm(workspace=files, env={}, untracked=untracked - left, left_out=tuple(sorted(left)))

    def _snapshot_commit(self, root: Path, mounted: frozenset[Path], commit: str) -> PinnedArm:
        tree = snapshot_commit(root, commit, self._left_out | mounted)
        return PinnedArm(workspace=layers.lay(tree, files={}), env={}, commit=commit)

    def _start(
        self, design: Design, root: Path, mounted: frozenset[Path], commit: str | None, *, is_alone: bool
    ) -> PinnedArm:
        """Return the commit, or else the working tree. Beside a commit, that has only the user's own edits."""
        if commit:
            return self._at_commit(root, mounted, commit)
        return self._working_tree(root, mounted, builds=is_alone and not design.setup, is_alone=is_alone)

    def _arms(
        self, hypothesis: Hypothesis, root: Path, mounted: frozenset[Path]
    ) -> tuple[PinnedArm, PinnedArm]:
        old, new = hypothesis.baseline, hypothesis.treatment
        # A model's change is made on top of the baseline as that is now, so it cannot undo an edit of it.
        by_model = hypothesis.proposed_by == "model"
        inherits = by_model or hypothesis.has_project_baseline
        # A treatment that names nothing is the workspace as it is, to compare with another commit or patch.
        builds_on = inherits and not new.git_ref and bool(by_model or new.env or new.files or new.patch)
        with _applying("baseline"):
            old_commit = self._commit(root, old.git_ref) if old.git_ref else None
        with _applying("treatment"):
            new_commit = self._commit(root, new.git_ref) if new.git_ref else None
            fork = _fork(root, new_commit) if new_commit and not old_commit else None
        is_alone = not old_commit and (not new_commit or bool(fork))
        start = partial(self._start, hypothesis, root, mounted, is_alone=is_alone)
        with _applying("baseline"):
            baseline = self._changed(start(old_commit), old, root)
        with _applying("treatment"):
            if not builds_on:
                self._require_same_absent(root, mounted, fork or old_commit, new_commit)
            if fork and new_commit:
                _require_same_data(root, mounted, fork, new_commit)
                base, theirs = (start(commit).workspace.base for commit in (fork, new_commit))
                tree = merged(baseline.workspace, base=base, theirs=theirs)
                below = baseline.model_copy(
                    update={"workspace": layers.lay(tree, files={}), "commit": new_commit}
                )
            else:
                below = baseline if builds_on else start(new_commit)
            below = below.model_copy(update={"env": baseline.env if inherits else {}})
            return baseline, self._changed(below, new, root)

    def _changed(self, below: PinnedArm, arm: Arm, root: Path) -> PinnedArm:
        patch = self._read_patch(arm.patch) if arm.patch else None
        workspace = layers.over(below.workspace, files=arm.files, patch=patch, prefix=self._prefix(root))
        env = {name: value for name, value in (below.env | arm.env).items() if value is not None}
        return below.model_copy(update={"workspace": workspace, "env": env})

    def _read_patch(self, name: str) -> bytes:
        if "\n" in name:
            raise Rejected("`patch` names a file; save the diff in one")
        path = self._patch_path(name)
        if not path.is_file():
            raise Rejected(f"there is no patch file {path}")
        if path.stat().st_size > limits.QUEUE_BYTES:
            raise Rejected(f"{path} is over {limits.QUEUE_BYTES // limits.MIB} MiB")
        return path.read_bytes()

    def _held_out(self, design: Design, root: Path, mounts: dict[str, Path]) -> dict[str, Path]:
        held_out = self._mounts(design.holdout.data, root) if design.holdout else {}
        for hidden in set(held_out.values()) - set(mounts.values()):
            if source := next((each for each in mounts.values() if hidden.is_relative_to(each)), None):
                raise Rejected(f"the data {source} holds the held-out {hidden}; move one of them")
        return held_out

    def _mounts(self, named: dict[str, str], root: Path) -> dict[str, Path]:
        mounts = {}
        for place, name in named.items():
            source = self._place(name)
            if not source.exists():
                raise Rejected(f"the data {source} does not exist")
            private = (root, *self._project.local_results, home() / "server", Path.home())
            if any(folder.is_relative_to(source) for folder in private):
                raise Rejected(
                    f"the data {source} holds the workspace, results or your home; name a folder within it"
                )
            if place == name and source.is_relative_to(root):
                place = source.relative_to(root).as_posix()
            place = os.path.expanduser(place)  # noqa: PTH111
            mounts[posixpath.normpath(place) if place.startswith("/") else _inner_place(place)] = source
        return mounts

    def _pin_runtime(self, image: str | None, root: Path, tree: str, gpus: int) -> Runtime | TransportError:
        project = self._project
        request = RuntimeRequest(
            image=image,
            project=project.root,
            workspace=root,
            tree=tree,
            gpus=gpus,
            private=(root, *project.local_results),
        )
        try:
            return self._pin(project.options.sandbox, request)
        except TransportError as error:
            return error


@contextmanager
def _applying(arm: str) -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        raise Rejected(f"the {arm} does not apply: {error}") from None


def _builds(design: Design) -> bool:
    commands = (" ".join(scenario.command) for scenario in design.scenarios)
    return bool(design.setup) or any(re.search(r"\b(g?make|ninja)\b", command) for command in commands)


def _fork(root: Path, commit: str) -> str | None:
    """Return the commit where a branch left the checkout's history, or `None` if it is an ancestor of HEAD."""
    try:
        fork = git.line(root, "merge-base", "HEAD", commit)
    except Rejected:
        raise Rejected(
            "its `gitRef` has no merge base with HEAD; in a shallow clone run `git fetch --unshallow`, "
            "or give the baseline a `gitRef` too"
        ) from None
    return None if fork == commit else fork


def _require_same_data(root: Path, mounted: Iterable[Path], fork: str, commit: str) -> None:
    if folders := selection.relative(root, mounted):
        names = ("--literal-pathspecs", "diff", "--name-only", "--no-renames", "-z", fork, commit, "--")
        if paths := git.paths(git.git(root, *names, *folders)):
            raise Rejected(_IN_DATA.format(some(paths)))


def _check_mounts(mounts: Collection[str], **arms: PinnedArm) -> None:
    files = arms["baseline"].workspace
    for place in mounts:
        if file := next((p for p in layers.parents(place) if files.entry(p) != DELETED), None):
            raise Rejected(f"the data cannot be mounted at {place}, since {file} is a file")
    below = tuple(f"{place}/" for place in mounts)
    for name, arm in arms.items():
        with _applying(name):
            if hidden := [p for p in trees.listing(arm.workspace.layer) if f"{p}/".startswith(below)]:
                raise Rejected(_IN_DATA.format(some(hidden)))


def _inner_place(place: str) -> str:
    try:
        return layers.inside(place.rstrip("/"))
    except Rejected:
        raise Rejected(
            f'the data {place} lies outside the workspace; give it a place, as in {{"data": "{place}"}}'
        ) from None
