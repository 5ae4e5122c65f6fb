"""In random small projects, a change with no effect never wins, and a real one always does."""

import os
import random
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

LAYOUTS = ("pkg", "src/pkg", "python/pkg", "libs/core/src/pkg")
# Two kinds of build tool: one trusts the files' times, and one a stamp of their content.
BY_TIME = "mkdir -p {folder}; [ -e {out} ] && [ ! weight -nt {out} ] || head -n 1 weight >{out}"
BY_STAMP = (
    "mkdir -p {folder}; cmp -s weight {out}.stamp || {{ head -n 1 weight >{out}; cp weight {out}.stamp; }}"
)
BENCH = """import json, os, pkg
print(json.dumps({{"score": pkg.S + int(open("{out}").read()) - int(os.environ.get("ROWS", 0))}}))
"""
FILLER = "".join(f"# line {number}\n" for number in range(8))


@pytest.fixture(scope="session")
def python_image():
    """The tests' image with this machine's Python in it, since no image can be pulled."""
    program, library = Path(sys.executable).resolve(), sysconfig.get_path("stdlib")
    linked = subprocess.run(
        ["ldd", program, *Path(library).glob("lib-dynload/_hashlib*")],
        capture_output=True,
        text=True,
        check=True,
    )
    paths = {word for word in linked.stdout.split() if word.startswith("/") and not word.endswith(":")}
    skipped = [f"--exclude={name}" for name in ("test", "site-packages", "config-*", "idlelib", "tkinter")]
    packed = subprocess.run(
        ["tar", "-ch", *skipped, program, library, *paths], capture_output=True, check=True
    )
    link = f"mkdir -p /usr/local/bin && ln -s {program} /usr/local/bin/python3"
    box = docker("create", "--network=none", os.environ["RESEARCH_TEST_IMAGE"], "sh", "-c", link)
    docker("cp", "-", f"{box}:/", stdin=packed.stdout)
    docker("start", "--attach", box)
    image = docker("commit", box, "research-test:python")
    docker("rm", box)
    return image


def docker(*arguments, stdin=None):
    return (
        subprocess.run(["docker", *arguments], input=stdin, capture_output=True, check=True)
        .stdout.decode()
        .strip()
    )


def install_a_copy(lab, request, sandbox, is_installed):
    """The copy is older than any arm. Without it, the package is on the path as an editable install has it."""
    if sandbox == "bubblewrap":
        venv.create(lab.root / ".venv", symlinks=True)
        if is_installed:
            lab.file(next(lab.root.glob(".venv/lib/*/site-packages")) / "pkg/__init__.py", "S = 1\n")
        return {}
    request.getfixturevalue("python_image")
    copy = "ENV PYTHONPATH=/app\nRUN mkdir -p /app/pkg && echo 'S = 1' >/app/pkg/__init__.py\n"
    lab.file("Dockerfile", "FROM research-test:python\n" + (copy if is_installed else ""))
    return {"sandboxImage": "Dockerfile"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("RESEARCH_TEST_PROJECTS", "3"))))
def test_only_a_real_change_wins(lab, either_sandbox, request, seed):
    rng = random.Random(f"{either_sandbox} {seed}")
    module = f"{rng.choice(LAYOUTS)}/__init__.py"
    folder = rng.choice([".", "build", "generated"])
    out = f"{folder}/weight.txt"
    build = rng.choice([BY_TIME, BY_STAMP]).format(folder=folder, out=out)
    in_git, is_installed, has_setup = (rng.random() < share for share in (0.75, 0.7, 0.5))
    leftover = rng.choice([None, "untracked", "committed"])

    keys = install_a_copy(lab, request, either_sandbox, is_installed)
    run = (
        "python3 perf/run.py" if is_installed else f"PYTHONPATH={Path(module).parents[1]} python3 perf/run.py"
    )
    keys |= {"setup": ["sh", "-c", build], "script": run} if has_setup else {"script": f"{build}; {run}"}
    lab.file("research.toml", f'[baseline]\nenv = {{ROWS = "30"}}\n[sweep]\nsandbox = "{either_sandbox}"\n')
    lab.file(".gitignore", ".venv\n")
    lab.file("perf/run.py", BENCH.format(out=out))
    files = {module: f"S = 100\n{FILLER}", "weight": f"50\n{FILLER}"}
    for path, content in (files | ({out: "7\n"} if leftover == "committed" else {})).items():
        lab.file(path, content)

    target = rng.choice(list(files))
    changes = {
        "real": {target: files[target].replace("0\n", "5\n", 1)},
        "comment": {path: f"{content}# a comment\n" for path, content in files.items()},
        "readme": {"README.md": "Words."},
    }
    arms = {name: {"files": change} for name, change in changes.items()} | {"flag": {"env": {"UNUSED": "1"}}}
    if in_git:
        lab.commit(debt="0")
        for name in rng.sample(list(changes), rng.randint(1, 3)):
            lab.git("checkout", "-b", name, "main")
            lab.commit(**changes[name])
            arms[name] = {"gitRef": name}
        lab.git("checkout", "main")
        # Main moves on, with a commit that costs or gains more than any branch does.
        lab.commit(
            **{"perf/run.py": BENCH.format(out=out).replace("pkg.S", f"pkg.S + {rng.choice([-40, 40])}")}
        )
    if leftover == "untracked":
        lab.file(out, "7\n")
    lab.write(*(lab.entry(name, treatment=arm, **keys) for name, arm in arms.items()))
    found = lab.run("validate")

    assert {name: (verdict.verdict, verdict.mean_diff) for name, verdict in found.items()} == {
        "real": ("winner", 5),
        "comment": ("neutral", 0),
        "readme": ("unread", 0),
        "flag": ("neutral", 0),
    }, {name: verdict.reason for name, verdict in found.items()}
