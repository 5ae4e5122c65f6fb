"""Reads a task's folder into all that an attempt needs to know."""

import re
from collections.abc import Mapping
from itertools import dropwhile
from pathlib import Path

from research import limits
from research._util.base_model import Frozen, digest
from research.bench.runner import compose, contents
from research.bench.runner.config import (
    AGENT_SECONDS,
    AgentTable,
    Artifact,
    Environment,
    Healthcheck,
    Networked,
    StepTable,
    TaskConfig,
    VerifierTable,
)
from research.errors import MalformedInput, Rejected
from research.spec.problems import explaining, parse_toml
from research.workspace import trees

SUITE = Path(__file__).resolve().parents[1] / "suite"
"""The folder of the bundled tasks, which holds each as `dataset/task`."""
_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_LACKING = {
    "tpu": "TPUs",
    "mcp_servers": "MCP servers",
    "skills_dir": "skills",
    "gpu_types": "a choice of GPU types",
}


class ContainerSpec(Frozen):
    """A container that a task describes."""

    settings: Environment
    folder: str
    """The folder that describes the container: `environment`, or the tests of a verifier's own image."""
    is_built: bool
    is_copied: bool
    """True if the folder's files are copied into the working folder."""
    is_offline: bool = False

    @property
    def has_tests(self) -> bool:
        return self.folder != "environment"


class TaskStep(Frozen):
    """One turn of the agent and then the verifier, with what it inherits from the task filled in."""

    name: str | None
    instruction: str
    agent: AgentTable
    verifier: VerifierTable
    container: int
    """The index of the verifier's container among the task's. The first is the agent's."""
    tests: tuple[str, ...]
    solution: str | None
    artifacts: tuple[Artifact, ...]
    min_reward: dict[str, float]
    healthcheck: Healthcheck | None


class Task(Frozen):
    id: str
    dataset: str
    folder: Path
    tree: str
    containers: tuple[ContainerSpec, ...]
    steps: tuple[TaskStep, ...]
    solution_env: dict[str, str]
    averages_steps: bool

    @property
    def files(self) -> Mapping[str, str]:
        return trees.listing(self.tree)

    @property
    def content(self) -> str:
        return digest(self.files)


def load(root: Path, *, id: str, dataset: str) -> Task:
    """Read a task. Raise `MalformedInput` if it is bad, and `Rejected` if it needs what is not supported."""
    if not (root / "task.toml").is_file():
        raise MalformedInput(f"{root} has no task.toml. Name a task's folder, or a folder of them.")
    reader = _TaskReader(root, contents.snapshot(root))
    config = reader.config
    steps = tuple(map(reader.step, config.steps)) or (reader.step(None),)
    return Task(
        id=id,
        dataset=dataset,
        folder=root.resolve(),
        tree=reader.tree,
        containers=tuple(reader.containers),
        steps=steps,
        solution_env=config.solution.env,
        averages_steps=config.multi_step_reward_strategy == "mean",
    )


class _TaskReader:
    def __init__(self, root: Path, tree: str) -> None:
        self.root, self.tree, self.files = root, tree, trees.listing(tree)
        path = root / "task.toml"
        data = parse_toml(self._text(path.name), path)
        with explaining(MalformedInput, f"{path}: "):
            self.config = TaskConfig.model_validate(data)
        self.containers = [self._container(self.config.environment, "environment")]

    def _text(self, path: str) -> str:
        if not self.files.get(path, "").startswith(("file", "exec")):
            raise MalformedInput(f"{self.root} has no file {path}. Add it.")
        if (trees.folder(self.tree) / path).stat().st_size > limits.YAML_BYTES:
            raise MalformedInput(
                f"{self.root / path} is over {limits.YAML_BYTES // limits.MIB} MiB. Shorten it."
            )
        try:
            return trees.read(self.tree, path).decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise MalformedInput(f"{self.root / path} is not UTF-8 text. Save it as UTF-8.") from None

    def _lacks(self, feature: str) -> Rejected:
        return Rejected(f"{self.root} needs {feature}, which the harness does not support.")

    def _container(self, settings: Environment, folder: str) -> ContainerSpec:
        if settings.os == "windows":
            raise self._lacks("Windows")
        for key, feature in _LACKING.items():
            if getattr(settings, key):
                raise self._lacks(f"{feature} (`{key}`)")
        composed = f"{folder}/{compose.NAME}"
        found = compose.settings(self._text(composed), self.root / composed) if composed in self.files else {}
        if found:
            given = settings.model_dump(exclude_defaults=True)
            merged = found | given | {"env": found.get("env", {}) | settings.env}
            with explaining(MalformedInput, f"{self.root / composed}: "):
                settings = Environment.model_validate(merged)
        has_dockerfile = f"{folder}/Dockerfile" in self.files
        return ContainerSpec(
            settings=settings,
            folder=folder,
            is_built=has_dockerfile and not settings.docker_image,
            is_copied=folder == "environment" and not has_dockerfile and composed not in self.files,
            is_offline="network_mode" in found,
        )

    def _verifier_container(self, own: VerifierTable, home: str) -> int:
        shared = self.config.verifier
        if (own.mode or shared.mode) != "separate":
            return 0
        settings = own.environment or shared.environment or self.config.environment
        folder, image = "environment", self.config.environment.docker_image
        for given, tests in ((shared.environment, "tests"), (own.environment, f"{home}tests")):
            named = given.docker_image if given else None
            if named or {f"{tests}/Dockerfile", f"{tests}/{compose.NAME}"} & self.files.keys():
                folder, image = tests, named
        self.containers.append(self._container(settings.model_copy(update={"docker_image": image}), folder))
        return len(self.containers) - 1

    def _has_script(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if f"/{name}" not in contents.placed(self.tree, [folder], "/"):
            return False
        if trees.read(self.tree, path).partition(b"\n")[0].endswith(b"\r"):
            raise MalformedInput(
                f"{self.root / path} has Windows line ends, so it cannot run. Save it with LF."
            )
        return True

    def step(self, table: StepTable | None) -> TaskStep:
        config = self.config
        home = f"steps/{table.name}/" if table else ""
        own = table or StepTable(name="only", agent=config.agent, verifier=config.verifier)
        if f"{home}trajectory.json" in self.files:
            raise self._lacks("an earlier conversation (trajectory.json)")
        artifacts = (*config.artifacts, *own.artifacts)
        collect = (*config.verifier.collect, *(own.verifier.collect if table else ()))
        if {part.service for part in artifacts}.union(hook.service for hook in collect) - {"main"}:
            raise self._lacks("sidecar services")
        text = self._text(f"{home}instruction.md")
        lines = dropwhile(lambda line: _CANARY.fullmatch(line.strip()), text.split("\n"))
        instruction = "\n".join(dropwhile(lambda line: not line.strip(), lines))
        if not instruction:
            raise MalformedInput(
                f"{self.root / home / 'instruction.md'} is empty. Say what the agent is to do."
            )
        container = self._verifier_container(own.verifier, home)
        has_tests = self.containers[container].has_tests
        tests = () if has_tests else tuple(dict.fromkeys(["tests", f"{home}tests"]))
        if tests and not any(self._has_script(f"{folder}/test.sh") for folder in reversed(tests)):
            raise MalformedInput(f"{self.root} has no {home}tests/test.sh. Add the verifier there.")
        solution = f"{home}solution" if contents.below(self.tree, f"{home}solution") else "solution"
        agent = {
            "timeout_sec": own.agent.timeout_sec or config.agent.timeout_sec or AGENT_SECONDS,
            "user": own.agent.user or config.agent.user,
        } | _network(own.agent, config.agent, self.containers[0])
        verifier = {
            "env": config.verifier.env | own.verifier.env,
            "user": own.verifier.user or config.verifier.user,
            "collect": collect,
        } | _network(own.verifier, config.verifier, self.containers[container])
        least = own.min_reward
        return TaskStep(
            name=table.name if table else None,
            instruction=instruction,
            agent=own.agent.model_copy(update=agent),
            verifier=own.verifier.model_copy(update=verifier),
            container=container,
            tests=tests,
            solution=solution if self._has_script(f"{solution}/solve.sh") else None,
            artifacts=artifacts,
            min_reward={"reward": least} if isinstance(least, float) else least or {},
            healthcheck=own.healthcheck,
        )


def _network(own: Networked, inherited: Networked, container: ContainerSpec) -> dict[str, object]:
    if container.is_offline:
        return {"network_mode": "no-network", "allowed_hosts": ()}
    chosen = next((table for table in (own, inherited) if table.network_mode), container.settings)
    return {"network_mode": chosen.network_mode, "allowed_hosts": chosen.allowed_hosts}
