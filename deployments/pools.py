"""Work pools, and what a job on each kind needs to reach a project."""

import os
from typing import Any
from urllib.parse import urlsplit

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

from research import server
from research.errors import ResearchError
from research.spec.project import Project

_SOCKET = "/var/run/docker.sock"


def ensure(client: SyncPrefectClient, name: str, *, docker: bool) -> None:
    worker: Any = _docker_worker() if docker else ProcessWorker
    pool = WorkPoolCreate(
        name=name, type=worker.type, base_job_template=worker.get_default_base_job_template()
    )
    try:
        client.create_work_pool(pool)
    except ObjectAlreadyExists:
        if (kind := client.read_work_pool(name).type) != worker.type:
            raise ResearchError(f"The work pool {name} is a {kind} pool. Name another with --pool.") from None


def _docker_worker() -> Any:
    try:
        from prefect_docker.worker import DockerWorker
    except ModuleNotFoundError:
        raise ResearchError(
            'A Docker pool needs the extra. In a clone, run: pip install ".[docker-pool]"'
        ) from None
    return DockerWorker


def job_variables(project: Project, image: str | None, api_url: str) -> dict[str, Any]:
    env = {"DO_NOT_TRACK": "1"}
    if image is None:
        return {"env": env}
    # The job's sandboxes are containers beside it, so paths must be the same inside it as on the host.
    folders = [project.root, *(r for r in project.local_results if not r.is_relative_to(project.root))]
    socket = urlsplit(os.environ.get("DOCKER_HOST", "")).path or _SOCKET
    return {
        "env": env,
        "image": image,
        "image_pull_policy": "IfNotPresent",
        "auto_remove": True,
        "volumes": [*(f"{folder}:{folder}" for folder in folders), f"{socket}:{_SOCKET}"],
        **({"network_mode": "host"} if urlsplit(api_url).hostname in (server.HOST, "localhost") else {}),
    }
