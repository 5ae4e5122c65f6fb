"""The schema of a model's proposals, and how one is applied to a workspace."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, SkipValidation, StrictStr, model_validator

from research._util.base_model import Frozen
from research._util.text import some
from research.errors import Rejected
from research.limits import PROPOSED_VALUE_CHARS
from research.spec.fields import Name, OneOrMany, Section, Variable, Word
from research.workspace import layers
from research.workspace.layers import File, Workspace, replaced


def _short(value: str) -> str:
    if len(value) > PROPOSED_VALUE_CHARS:
        raise ValueError(f"has over {PROPOSED_VALUE_CHARS:,} characters; put such text in a file")
    return value


_Value = Annotated[Word, AfterValidator(_short)]


class _Written(Section):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        """Drop null values, which models write for what they leave out."""
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


def _with_crlf(workspace: Workspace, paths: Iterable[str]) -> dict[str, bytes]:
    contents = {path: file.content for path in paths if (file := workspace.file(path))}
    return {path: data for path, data in contents.items() if 0 < data.count(b"\r\n") == data.count(b"\n")}


class Edit(Section):
    path: Name
    old: Annotated[StrictStr, Field(min_length=1, description="Text that occurs exactly once in the file.")]
    new: StrictStr


class ProposedEdit(_Written):
    description: StrictStr = ""
    env: Annotated[dict[Variable, _Value], Field(description="Environment variables to set.")] = {}
    edits: Annotated[tuple[Edit, ...], OneOrMany, Field(description="Replacements in existing files.")] = ()
    files: Annotated[dict[Name, StrictStr], Field(description="The whole new content, by path.")] = {}
    patch: Annotated[StrictStr | None, Field(description="A unified diff. Prefer edits.")] = None

    def laid_over(self, baseline: Workspace) -> Workspace:
        """Apply the edit to the baseline. A file with CRLF keeps it, though the model saw and wrote LF."""
        patch = (self.patch or "").replace("\r\n", "\n")
        named = [path for path in baseline.paths() if path in patch] if patch else []
        crlf = _with_crlf(baseline, [*named, *map(layers.inside, self.files)])
        changed = layers.changed(baseline, {p: data.replace(b"\r\n", b"\n") for p, data in crlf.items()})
        changed = layers.patched(changed, patch.encode()) if patch else changed
        changed = layers.changed(changed, {path: text.encode() for path, text in self.files.items()})
        if links := [p for p in changed.differences(baseline) if changed.entry(p).startswith("link")]:
            raise Rejected(f"a model's proposal cannot make {some(links)} a symbolic link")
        kept = {path: file.content for path in crlf if (file := changed.file(path))}
        changed = layers.changed(changed, {p: re.sub(rb"\r?\n", b"\r\n", data) for p, data in kept.items()})
        for edit in self.edits:
            file = changed.file(layers.inside(edit.path)) or File("link", b"")
            if file.kind == "link":
                raise Rejected(f"there is no file {edit.path} to edit; give a new file whole, in `files`")
            try:
                content = replaced(file.content, edit.old.encode(), edit.new.encode())
            except Rejected as error:
                raise Rejected(f"the edit of {edit.path} does not apply. {error}") from None
            changed = layers.changed(changed, {edit.path: content})
        return changed


class Idea(_Written):
    id: Annotated[StrictStr, Field(description="A short kebab-case name.")] = ""
    parent: Annotated[StrictStr | None, Field(description="The hypothesis whose permissions it uses.")] = None
    description: Annotated[
        StrictStr, Field(min_length=20, max_length=4000, description="What, and why it helps.")
    ]
    treatment: ProposedEdit


class Ideas(BaseModel):
    """Your proposals."""

    proposals: list[SkipValidation[Idea]]  # Each is validated later, so that a bad one spoils no other.

    @model_validator(mode="before")
    @classmethod
    def _bare_forms(cls, data: Any) -> Any:
        data = [data] if isinstance(data, dict) and "treatment" in data else data
        is_bare = isinstance(data, list) and any(isinstance(item, dict) for item in data)
        return {"proposals": data} if is_bare else data


class IdeaDraft(Frozen):
    """An idea as the model wrote it."""

    source: str
    topic: int
    written: str
    """The idea's JSON."""
    repairs: str | None = None
    """The id of the proposal that this draft repairs."""


class Drafts(Frozen):
    items: tuple[IdeaDraft, ...]
    failures: dict[str, str]
    """The reason why a source gave nothing, by source."""
