import json
import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile


def test_the_demo_runs_from_a_wheel_beside_the_users_own_flows(pytestconfig, tmp_path):
    source = tmp_path / "source"
    for name in ("research", "deployments", "flows", "tasks", "hypotheses"):
        shutil.copytree(
            pytestconfig.rootpath / name,
            source / name,
            ignore=shutil.ignore_patterns("__pycache__", "*.lock"),
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(pytestconfig.rootpath / name, source)
    expected = {
        path.relative_to(source).as_posix().removeprefix("research/")
        for path in source.glob("*/**/*")
        if path.is_file()
    }
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)

    # An environment with the wheel, that borrows this one's libraries but not its editable install.
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/python*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == {
            f"research/{name}" for name in expected
        }
        wheel.extractall(packages)

    project = tmp_path / "project"
    (project / "flows").mkdir(parents=True)
    for name in ("flows/__init__.py", "tasks.py"):
        (project / name).write_text("raise RuntimeError('This is the user\\'s own.')")
    command = [tmp_path / "env" / "bin" / "python", "-m", "research", "demo", "demo"]
    done = subprocess.run(
        command,
        cwd=project,
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"VIRTUAL_ENV": ""},
    )

    assert done.returncode == 0, done.stderr
    assert str(tmp_path / "env") in done.stderr
    found = {verdict["hypothesis_id"]: verdict["verdict"] for verdict in json.loads(done.stdout)}
    assert len(found) == 12
    assert (found["index-on-email"], found["drop-the-index"], found["big-transactions"]) == (
        "failed",
        "rejected",
        "duplicate",
    )
    assert found["batch-1000"] == "winner"
