"""Creating a project's work pool and deployments on the Prefect server."""

from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from pydantic import ValidationError
from tzlocal import get_localzone_name

from research import __version__
from research._util.base_model import Frozen
from research.deployments import pools
from research.deployments.definitions import DEFINITIONS, NIGHTLY_CRON, Definition
from research.errors import ResearchError, UsageError
from research.flows.runtime.connection import connected
from research.flows.runtime.notifications import notifier
from research.spec.fields import is_id
from research.spec.project import CONFIG, Project
from research.spec.queue import read_raw


class Deployed(Frozen):
    pool: str
    names: tuple[str, ...]
    cron: str
    timezone: str
    parameters: dict[str, Any]
    """The nightly sweep's parameters."""


def deploy(
    queue: Path | str | None = None,
    *,
    cron: str | None = None,
    timezone: str | None = None,
    pool: str | None = None,
    pool_image: str | None = None,
    prefix: str | None = None,
    results_dir: Path | str | None = None,
    reset: bool = False,
    **parameters: Any,
) -> Deployed:
    """Create or update the project's deployments. Further keywords become their default parameters.

    What is not given stays as it was deployed, or edited in the UI, unless you `reset` it.
    With a `pool_image` that holds the harness, the pool is a Docker pool.
    """
    given = {name: value for name, value in parameters.items() if value is not None}
    project = Project.locate(queue, results_dir, **given)
    if not (project.root / CONFIG).exists() and not any(project.root.glob("*.frozen.yaml")):
        read_raw(project.queue)
    given |= {"queue": str(project.queue)} | ({"results_dir": str(project.results)} if results_dir else {})
    if pool_image:
        given.setdefault("sandbox", "docker")  # Bubblewrap does not work in an unprivileged container.
    if prefix and not is_id(prefix):
        raise UsageError(f"--prefix must be kebab-case, not {prefix!r}.")
    if pool and (pool.lower().startswith("prefect") or not is_id(pool.lower().replace("_", "-"))):
        raise UsageError(
            f"--pool takes letters, digits and dashes, and cannot start with 'prefect'; got {pool!r}."
        )
    names = [f"{d.flow.name}/{'-'.join(filter(None, [prefix, d.name]))}" for d in DEFINITIONS]
    with connected(), get_client(sync_client=True) as client:
        notifier(project.options.notify)
        found = [_own(client, name, project) for name in names]
        earlier = [None] * len(found) if reset else found
        if nightly := earlier[0]:
            if not pool_image and pool in (None, nightly.work_pool_name):
                pool, pool_image = nightly.work_pool_name, nightly.job_variables.get("image")
            project = Project.locate(queue, results_dir or nightly.parameters.get("results_dir"))
        schedule = _schedule(cron, timezone, nightly)
        pool = pool or "-".join(filter(None, ["research", prefix, "docker" if pool_image else None]))
        pools.ensure(client, pool, docker=pool_image is not None)
        variables = pools.job_variables(project, pool_image, str(client.api_url))
        defaults = [
            d.defaults(old.parameters if old else {}, given)
            for d, old in zip(DEFINITIONS, earlier, strict=True)
        ]
        for definition, name, own in zip(DEFINITIONS, names, defaults, strict=True):
            _register(client, definition, name.partition("/")[2], pool, schedule, own, variables)
    return Deployed(
        pool=pool,
        names=tuple(names),
        cron=schedule.cron,
        timezone=str(schedule.timezone),
        parameters=defaults[0],
    )


def _schedule(cron: str | None, timezone: str | None, nightly: DeploymentResponse | None) -> CronSchedule:
    kept = (each.schedule for each in (nightly.schedules if nightly else ()))
    old = next((schedule for schedule in kept if isinstance(schedule, CronSchedule)), None)
    cron = cron or (old.cron if old else NIGHTLY_CRON)
    timezone = timezone or (old.timezone if old else None) or get_localzone_name() or "UTC"
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"][0] == "timezone":
            raise UsageError(f"{timezone!r} is no time zone. Use a name such as Europe/Paris.") from None
        raise UsageError(f"{cron!r} is no cron schedule. '30 1 * * *' means 01:30 every night.") from None


def _own(client: SyncPrefectClient, name: str, project: Project) -> DeploymentResponse | None:
    try:
        found = client.read_deployment_by_name(name)
    except ObjectNotFound:
        return None
    if (owner := found.parameters.get("queue")) != str(project.queue):
        raise ResearchError(
            f"{name} belongs to {owner}. Give this project its own names with --prefix, "
            "or delete that one in the Prefect UI."
        )
    return found


def _register(
    client: SyncPrefectClient,
    definition: Definition,
    name: str,
    pool: str,
    schedule: CronSchedule,
    parameters: dict[str, Any],
    job_variables: dict[str, Any],
) -> None:
    # Nights that were missed all fall due at once, and one sweep makes up for them.
    # An on-demand run waits for the results folder instead.
    one_at_a_time = ConcurrencyOptions(collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
    scheduled = definition.scheduled
    client.create_deployment(
        flow_id=client.create_flow(definition.flow),
        name=name,
        version=__version__,
        description=definition.description,
        entrypoint=definition.entrypoint,
        # Without a step, Prefect would take the worker's current folder for the flow's code, and copy it.
        pull_steps=[{"prefect.deployments.steps.set_working_directory": {"directory": "/"}}],
        work_pool_name=pool,
        job_variables=job_variables,
        parameters=parameters,
        parameter_openapi_schema=definition.flow.parameters.model_dump_for_openapi(),
        enforce_parameter_schema=True,
        schedules=[DeploymentScheduleCreate(schedule=schedule, slug="nightly")] if scheduled else [],
        concurrency_limit=1 if scheduled else None,
        concurrency_options=one_at_a_time if scheduled else None,
    )
