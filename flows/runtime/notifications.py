"""Telling automations and people what a sweep has decided."""

import inspect
from collections.abc import Sequence

import httpx
from prefect.blocks.abstract import NotificationBlock, NotificationError
from prefect.blocks.core import Block
from prefect.events import emit_event
from prefect.utilities.asyncutils import run_coro_as_sync

from research._util.base_model import digest
from research._util.progress import say
from research._util.text import brief, markdown
from research.errors import ResearchError
from research.flows.runtime.study import Study
from research.report.tables import explanation
from research.store.models import Verdict
from research.verdicts import given_by

_NEWS = ("winner", *given_by("doubt", "fault"))
_MOST_EVENTS = 500
_MOST_LINES = 15


def notifier(slug: str | None) -> NotificationBlock | None:
    """Load the notification block. That comes before the sweep, so that a wrong name does not cost a night."""
    if slug is None:
        return None
    import prefect.blocks.notifications  # noqa: F401  Slow to import. It registers the built-in kinds.

    try:
        block = Block.load(slug)
    except (ValueError, KeyError):
        block = None
    if not isinstance(block, NotificationBlock):
        raise ResearchError(
            f"Prefect has no notification block {slug!r}. Name one as TYPE/NAME; see Blocks in the Prefect UI."
        )
    return block


def announce(
    study: Study, verdicts: Sequence[Verdict], summary: str, place: str, block: NotificationBlock | None
) -> None:
    """Emit the study's events, and send its summary. A kept winner was announced on the night that it won."""
    run_id = study.writer.manifest.run_id
    news = [v for v in verdicts if v.provenance.run_id == run_id and v.verdict in _NEWS]
    _emit(study, news, place)
    if block:
        _send(block, study, news, summary, place)


def _emit(study: Study, news: Sequence[Verdict], place: str) -> None:
    manifest = study.writer.manifest
    project = f"research.results.{digest(str(study.project.results))[:12]}"
    for verdict in news[:_MOST_EVENTS]:
        name = verdict.hypothesis_id
        emit_event(
            f"research.hypothesis.{verdict.verdict}",
            resource={"prefect.resource.id": f"{project}.{name}", "prefect.resource.name": name},
            payload=verdict.model_dump(mode="json", exclude={"metrics", "provenance", "description"})
            | {"results": place},
        )
    resource = {"prefect.resource.id": project, "prefect.resource.name": manifest.run_id}
    emit_event(
        f"research.{study.flow}.finished",
        resource=resource,
        payload={"verdicts": manifest.verdict_counts, "results": place},
    )


def _send(block: NotificationBlock, study: Study, news: Sequence[Verdict], summary: str, place: str) -> None:
    lines = [
        f"- {v.hypothesis_id}: {v.verdict}. {markdown(brief(explanation(v), 300))}"
        for v in news[:_MOST_LINES]
    ]
    if len(news) > _MOST_LINES:
        lines.append(f"- and {len(news) - _MOST_LINES} more")
    body = "\n".join([summary, *lines, f"Results: {place}"])
    try:
        with block.raise_on_failure():
            sent: object = block.notify(body, subject=f"Sweep {study.writer.manifest.run_id}: {summary}")
            if inspect.iscoroutine(
                sent
            ):  # Prefect's own blocks are synchronous here, and others need not be.
                run_coro_as_sync(sent)
    except (NotificationError, httpx.HTTPError, ValueError) as error:
        # Its message can hold the webhook's secret address.
        say(
            f"The notification was not sent ({type(error).__name__}). Check the block {study.project.options.notify}."
        )
