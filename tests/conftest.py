import gc
import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import httpx
import psutil
import pytest

from research import Results, server
from tests.forking import Forked

pytest_plugins = ["tests.fake_model", "tests.stand_ins"]
SCORE = ["sh", "-c", 'echo "{\\"score\\": ${SCORE:-100}}"']
WATCHING = ("sweep", "validate", "compare", "climb")
"""A `Lab` watches no winner of these flows unless a test asks, since that takes 120 more runs."""
SLOWEST = ("test_bad_night.py", "test_cluster.py", "test_deployments.py")


def pytest_collection_modifyitems(items):
    """Each of three workers starts on a third of the list, so it takes one of the slowest files first."""
    ordered = [item for item in items if item.path.name not in SLOWEST]
    for worker, name in enumerate(SLOWEST):
        start = worker * len(items) // len(SLOWEST)
        ordered[start:start] = [item for item in items if item.path.name == name]
    items[:] = ordered
    for item in items:
        if item.get_closest_marker("docker") and not os.environ.get("RESEARCH_TEST_IMAGE"):
            item.add_marker(pytest.mark.skip("needs a Docker engine and RESEARCH_TEST_IMAGE"))
        if item.get_closest_marker("root") and os.geteuid() != 0:
            item.add_marker(pytest.mark.skip("needs root"))


def pytest_sessionfinish(session):
    """CI sets RESEARCH_TEST_NO_SKIPS, since a skipped test there means a missing service."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("RESEARCH_TEST_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_configure(config):
    """Prefect reads its settings as it is imported, and tests must not reach the user's own server."""
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ["PREFECT_PROFILES_PATH"] = str(config.rootpath / "build" / "no-profiles.toml")
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "TANGLE_"))]:
        del os.environ[name]
    os.environ["DO_NOT_TRACK"] = "1"
    gc.set_threshold(100_000)  # As the command does: scanning Prefect's million objects is slow.
    if not os.environ.get("RESEARCH_TEST_IMAGE"):
        os.environ["DOCKER_HOST"] = f"unix://{config.rootpath}/build/no-engine.sock"


@pytest.fixture(scope="session", autouse=True)
def research_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESEARCH_HOME", str(home))
        # Each sweep fingerprints the sandbox's Python, and the tests' own has forty thousand files.
        venv.create(bare := tmp_path_factory.mktemp("python"), symlinks=True)
        patch.setenv("VIRTUAL_ENV", str(bare))
        yield home
        if logs := sys.modules.get("prefect.logging.handlers"):
            logs.APILogWorker.drain_all()
            sys.modules["prefect.events.worker"].EventsWorker.drain_all()
        server.stop()


class Lab:
    """A user's project. By default a hypothesis prints the score in its SCORE variable, and the baseline 100."""

    def __init__(self, root):
        self.root = root
        self.queue = root / "hypotheses" / "queue.json"
        self.queue.parent.mkdir(parents=True)
        self.results = Results(root / "research-results")

    @staticmethod
    def entry(name, score=None, *, script=None, **more):
        return {
            "id": name,
            "description": f"A change that the tests call {name}.",
            "treatment": {"env": {"SCORE": score} if score is not None else {"NAME": name}},
            "scenarios": [{"id": "main", "command": ["sh", "-c", script] if script else SCORE}],
            "metrics": ["score"],
        } | more

    def write(self, *entries):
        self.queue.write_text(json.dumps(entries, indent=1))

    def file(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def git(self, *arguments):
        identity = [
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]
        done = subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True, text=True
        )
        return done.stdout.strip()

    def commit(self, **files):
        if not (self.root / ".git").exists():
            self.git("init", "-b", "main")
        for name, content in files.items():
            self.file(name, content)
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def run(self, flow="sweep", **options):
        """Call a flow, and give its rows by id."""
        from research import flows

        options = ({"watch_runs": 0} if flow in WATCHING else {}) | options
        return {row.hypothesis_id: row for row in getattr(flows, flow)(self.queue, **options)}

    def reps(self):
        """The runs of the last sweep, finished or not."""
        return self.results.reps(self.results.run_ids()[-1]).to_pylist()

    def start(self, *arguments, **env):
        """Given variables of its own, it is the installed command, started afresh."""
        if arguments[:1] and arguments[0] in WATCHING:
            arguments = (arguments[0], "--watch-runs", "0", *arguments[1:])
        if not env and "PREFECT_API_URL" not in os.environ:
            return Forked(list(map(str, arguments)), self.root, dict(os.environ))
        command = [Path(sys.executable).with_name("research"), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(
            command, cwd=self.root, env=os.environ | env, text=True, start_new_session=True, **pipes
        )

    def cli(self, *arguments, **env):
        with self.start(*arguments, **env) as process:
            stdout, stderr = process.communicate(timeout=300)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "my prøject")


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.docker)])
def either_sandbox(request, lab):
    image = os.environ.get("RESEARCH_TEST_IMAGE", "unused")
    lab.file("research.toml", f'sandboxImage = "{image}"\n[sweep]\nsandbox = "{request.param}"\n')
    return request.param


@pytest.fixture
def wait_until():
    def wait(condition, seconds=90):
        began = time.monotonic()
        while not (value := condition()):
            waited = time.monotonic() - began
            assert waited < seconds
            time.sleep(min(0.3, max(0.05, waited / 40)))
        return value

    return wait


class Api:
    """The local Prefect server, as its UI sees it."""

    def post(self, path, **body):
        address = server.ensure()
        login = tuple(address.login.split(":"))
        reply = httpx.post(f"{address.api_url}/{path}", json=body, auth=login, trust_env=False, timeout=60)
        return reply.raise_for_status().json()

    def find(self, kind, **query):
        return self.post(f"{kind}/filter", **query)

    def flow_run(self, flow_run_id):
        return self.find("flow_runs", flow_runs={"id": {"any_": [flow_run_id]}})[0]


@pytest.fixture
def api():
    return Api()


@pytest.fixture
def sleeping():
    """The processes, in any sandbox, that sleep for exactly this long."""
    return lambda seconds: [
        p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]
    ]
