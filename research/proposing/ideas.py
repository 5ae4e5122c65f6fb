"""What a model may say in a proposal, and the files that this comes to."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, SkipValidation, StrictStr, model_validator

from research.editing import replaced
from research.errors import Rejected
from research.frozen import Frozen
from research.spec.fields import Name, OneOrMany, Section, Variable, Word
from research.workspace import layers
from research.workspace.layers import File, Workspace


class Edit(Section):
    path: Name
    old: Annotated[StrictStr, Field(min_length=1, description="Text that occurs exactly once in the file.")]
    new: StrictStr


class Change(Section):
    description: StrictStr = ""
    env: Annotated[dict[Variable, Word], Field(description="Environment variables to set.")] = {}
    edits: Annotated[tuple[Edit, ...], OneOrMany, Field(description="Replacements in existing files.")] = ()
    files: Annotated[dict[Name, StrictStr], Field(description="The whole new content, by path.")] = {}
    patch: Annotated[StrictStr | None, Field(description="A unified diff. Prefer edits.")] = None

    def laid_over(self, baseline: Workspace) -> Workspace:
        patched = layers.patched(baseline, self.patch.encode()) if self.patch else baseline
        changed = layers.changed(patched, {path: text.encode() for path, text in self.files.items()})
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


class Idea(Section):
    id: Annotated[StrictStr, Field(description="A short kebab-case name.")] = ""
    parent: Annotated[StrictStr | None, Field(description="The hypothesis whose permissions it uses.")] = None
    description: Annotated[
        StrictStr, Field(min_length=20, max_length=4000, description="What, and why it helps.")
    ]
    treatment: Change


class Ideas(BaseModel):
    """Your proposals."""

    proposals: list[SkipValidation[Idea]]  # Each is validated later, so that a bad one spoils no other.

    @model_validator(mode="before")
    @classmethod
    def _bare_forms(cls, data: Any) -> Any:
        data = [data] if isinstance(data, dict) and "treatment" in data else data
        return (
            {"proposals": data} if isinstance(data, list) and any(isinstance(d, dict) for d in data) else data
        )


class Draft(Frozen):
    """An idea as the model wrote it."""

    source: str
    topic: int
    written: str
    """JSON."""
    repairs: str | None = None
    """The id of the proposal that it is to mend."""


class Drafts(Frozen):
    items: tuple[Draft, ...]
    failures: dict[str, str]
    """Why a source gave nothing."""
