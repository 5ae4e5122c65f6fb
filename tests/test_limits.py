"""Run as a program, this file gives every reader its worst input under memory and CPU caps, and prints the errors."""

import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil

from research import limits
from research.bench import runner
from research.bench.audit import traces
from research.bench.baselines import constraints
from research.bench.harbor import job
from research.bench.harbor import traces as traces_module
from research.bench.runner import dockerfile
from research.bench.spec import Spec
from research.errors import ResearchError
from research.infer import candidates
from research.infer.rank import Scores
from research.infer.sources import Sources
from research.metrics import readers
from research.spec import yamlfile
from research.spec.frozen_file import FrozenFile, provenance
from research.spec.hypothesis import Scenario
from research.spec.project import Project
from research.spec.queue import Queue

HEADROOM = 128 * limits.MIB
CPU_CAP = 20
"""Seconds for each reader, after which the kernel ends the program."""
DEEP = 100_000
ARRAYS = "[" * DEEP + "]" * DEEP
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
ENTITIES = "".join(f'<!ENTITY e{n + 1} "&e{n};&e{n};">' for n in range(60))
ENTRY = {
    "id": "idea",
    "description": "A change that is past some limit.",
    "treatment": {"env": {"A": 1}},
    "scenarios": [{"id": "main", "command": ["true"]}],
    "metrics": ["score"],
}


def refuse(reasons):
    """For the readers that mark one item as bad, and go on with the others."""
    if reason := next(filter(None, reasons), None):
        raise ResearchError(reason)


def queue(path):
    refuse(entry.problem for entry in Queue.read(Project.locate(path.parent / "queue.json")).entries)


def task(path):
    folder = path.parent.parent if path.parent.name == "environment" else path.parent
    for name in ("task.toml", "instruction.md", "tests/test.sh"):
        (folder / name).parent.mkdir(exist_ok=True)
        if not (folder / name).exists():
            (folder / name).write_text("# Do it.")
    runner.load(folder, id="one", dataset="set")


def metrics(path):
    scenario = Scenario(id="a", command=["x"], metrics_from=path.name)
    refuse(readers.read(scenario, ["a"], stdout="", stderr="", file=path.read_text()).unreadable.values())


def included(path):
    for n in range(1200):
        path.with_name(f"{n}.pproj").write_text(f"<P><IncludeProject>{n + 1}.pproj</IncludeProject></P>")
    Sources.read(path.with_name("0.pproj"))


def cases():
    """A file's name, its reader, its text or the size of a sparse file, and what the message must say."""
    scores = ("scores.json", Scores.read)
    monitors = ("candidates.json", lambda path: refuse(entry.problem for entry in candidates.read(path)))
    for form in (("queue.json", queue), monitors, scores):
        yield *form, limits.QUEUE_BYTES + 1, "over 256 MiB"
        yield *form, ARRAYS, "nests too deeply"
        yield *form, "[" + "9" * DEEP + "]", "too long a number"
    yield "queue.json", queue, "[" + "[]," * limits.JSON_VALUES + "0]", "over 10,000,000 values"
    yield "queue.json", queue, json.dumps([{}] * (limits.QUEUE_ENTRIES + 1)), "over 100,000 entries"
    yield *monitors, json.dumps([{}] * (limits.MONITORS + 1)), "over 10,000 candidates"
    nested = json.loads("[" * 600 + "]" * 600)
    yield *monitors, json.dumps({"name": "a", "specCode": "a", "formula": {"sc": nested}}), "formula.sc"
    brackets = {"id": "main", "command": ["true"], "metricsFrom": {"regex": "(" * 500 + ")" * 500}}
    for change, message in (
        ({"treatment": {"env": {"A": nested}}}, "treatment.env.A"),
        ({"space": {f"P{n}": [1, 2] for n in range(limits.DIMENSIONS + 1)}}, "space: .*at most 256"),
        ({"scenarios": [brackets]}, "no regular expression"),
    ):
        yield "queue.json", queue, json.dumps(ENTRY | change), message

    for form, most in (
        (("research.toml", queue), limits.QUEUE_BYTES),
        (("task.toml", task), limits.YAML_BYTES),
    ):
        yield *form, most + 1, r"over \d+ MiB"
        yield *form, "a = " + "9" * DEEP, "not valid TOML"
        for text in (f"a = {ARRAYS}", "a." * DEEP + "a = 1", "[" + "'a' . " * DEEP + "a]"):
            yield *form, text, "nests too deeply"
    for form in (
        ("bench.yaml", lambda path: yamlfile.read(path, Spec)),
        ("bench.frozen.yaml", FrozenFile.read),
        ("constraints.yaml", lambda path: constraints.read(path, path.parent)),
        ("environment/docker-compose.yaml", task),
    ):
        yield *form, limits.YAML_BYTES + 1, "over 8 MiB"
        yield *form, ALIASES, "an alias"
        yield *form, "- " * DEEP, "nests too deeply"
    yield "bench.yaml", lambda path: yamlfile.read(path, Spec), f"a: {ARRAYS}", "nests too deeply"
    for content in (limits.QUEUE_BYTES + 1, ARRAYS):
        yield (
            "a.provenance.json",
            lambda p: refuse([provenance(p.with_name("a.yaml"), "") or "none"]),
            content,
            "none",
        )
    doubled = "ARG A=x\n" + "ARG A=$A$A\n" * 60 + "FROM $A"
    yield (
        "Dockerfile",
        lambda p: dockerfile.bases(dockerfile.instructions(p.read_text()), p),
        doubled,
        "over 1,000",
    )

    trajectory = (
        "agent/trajectory.json",
        lambda path: refuse(traces_module.trajectory(path.parents[1], [])[1]),
    )
    for form in (
        ("lock.json", lambda path: job.read_job(path.parent)),
        ("trial/result.json", lambda path: job.read_job(path.parents[1])),
        trajectory,
    ):
        yield *form, limits.HARBOR_FILE_BYTES + 1, "over 512 MiB"
        yield *form, f'{{"steps": {ARRAYS}}}', "recursion"
    audited = (
        "trace.json",
        lambda p: refuse(gap.evidence for gap in traces.read(p.read_text(), timed_out=False)),
    )
    yield *audited, ARRAYS, "not JSON"
    yield *audited, '{"steps": [], "subagent_trajectories": [' * 200 + "]}" * 200, "nest too deep"
    yield "metrics.json", metrics, f'{{"a": {ARRAYS}}}', "not a JSON object"

    yield "a.p", Sources.read, limits.P_BYTES + 1, "32 MiB"
    yield "a.p", lambda path: Sources.read(path).program, ARRAYS, "nest over 100"
    yield "a.pproj", Sources.read, limits.YAML_BYTES + 1, "over 8 MiB"
    yield (
        "a.pproj",
        Sources.read,
        f'<!DOCTYPE P [<!ENTITY e0 "x">{ENTITIES}]><P>&e60;</P>',
        "declares an entity",
    )
    yield "a.pproj", Sources.read, "<P>" * DEEP + "</P>" * DEEP, "no .p file"
    yield "a.pproj", Sources.read, f"<PFile>{'a' * DEEP}</PFile>", "does not exist"
    yield "a.pproj", included, "", "over 100 deep"


def main(folder):
    cap = psutil.Process().memory_info().vms + HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for number, (name, read, content, wanted) in enumerate(cases()):
        path = folder / str(number) / name
        path.parent.mkdir(parents=True)
        with path.open("w") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
        del content
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + CPU_CAP, resource.RLIM_INFINITY))
        said = "it was accepted"
        try:
            read(path)
        except ResearchError as error:
            said = str(error)
        except Exception as error:  # noqa: BLE001  So that one fault does not hide the others.
            said, wanted = repr(error)[:200], "^a ResearchError$"
        print(json.dumps([f"{number} {name}", said, wanted]), flush=True)
        path.unlink()


def test_input_past_a_limit_is_refused_under_memory_and_cpu_caps(tmp_path):
    done = subprocess.run([sys.executable, __file__, tmp_path], capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout[-500:] + done.stderr
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(rows) == sum(1 for _ in cases())
    for name, said, wanted in rows:
        assert re.search(wanted, said), name
        assert len(said) < 2000, name


def test_commas_in_a_text_are_no_values(tmp_path):
    path = tmp_path / "queue.json"
    path.write_text(json.dumps(ENTRY | {"description": '\\"' + "," * limits.JSON_VALUES}))
    assert Queue.read(Project.locate(path)).hypotheses


def written(name, value):
    for unit, size in (("GiB", limits.GIB), ("MiB", limits.MIB), ("KiB", 1024)):
        if name.endswith("_BYTES") and value % size == 0:
            return f"{value // size} {unit}"
    return f"{value:,}".replace("e+", "e")


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "reference" / "limits.md").read_text()
    stated = {}
    for names, values in re.findall(r"(?m)^\| (`.*?) \| (.*?) \|", page):
        stated.update(zip(names.replace("`", "").split(", "), values.split("; "), strict=True))
    names = {name for name in vars(limits) if name.isupper()} - {"MIB", "GIB"}
    assert stated == {name: written(name, getattr(limits, name)) for name in names}


if __name__ == "__main__":
    main(Path(sys.argv[1]))
