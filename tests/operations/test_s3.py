"""Results on a real S3 server: SeaweedFS, on loopback."""

import json
import os
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack

import pytest
from pyarrow import fs

from research import ResearchError, Results
from research.store.lock import exclusive

pytestmark = pytest.mark.skipif(not os.environ.get("RESEARCH_TEST_WEED"), reason="needs RESEARCH_TEST_WEED")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    user = {
        "name": "test",
        "credentials": [{"accessKey": "key", "secretKey": "secret"}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    with ExitStack() as stack:
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }
    command = [
        *(
            os.environ["RESEARCH_TEST_WEED"],
            "server",
            "-s3",
            "-ip=127.0.0.1",
            f"-dir={folder}",
            "-master.telemetry=false",
        ),
        *(
            f"-s3.config={folder}/s3.json",
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=16",
            "-volume.max=50",
        ),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_ACCESS_KEY_ID", "key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
            try:
                client = fs.S3FileSystem(
                    endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
                )
                for _ in range(300):
                    try:
                        client.create_dir("results")
                        break
                    except OSError:
                        time.sleep(0.2)
                yield
            finally:
                process.kill()


@pytest.fixture
def address(s3):
    return f"s3://results/{uuid.uuid4().hex}"


def test_a_sweep_is_stored_continued_kept_and_read(lab, address):
    lab.file("value", "100\n")
    lab.write(
        lab.entry(
            "idea", script='echo "{\\"score\\": $(cat value)}"', treatment={"files": {"value": "150\n"}}
        )
    )
    assert lab.run(results_dir=address, reps=8, max_runs=12)["idea"].verdict == "insufficient-data"
    verdict = lab.run(results_dir=address, reps=8)["idea"]
    assert (verdict.verdict, len(verdict.provenance.measured_in)) == ("winner", 2)

    place = ("--results-dir", address + "/")
    assert json.loads(lab.cli("sweep", "--reps", "8", *place).stdout) == [verdict.model_dump(mode="json")]
    assert Results(address).runs()["n_runs"].to_pylist() == [12, 4, 0]
    assert "+150" in lab.cli("export", "idea", *place).stdout
    assert lab.cli("report", *place).stdout.startswith(f"{address}/_runs/")
    assert not lab.results.path.exists()


def test_a_second_machine_waits_for_the_lease(lab, address, tmp_path):
    lab.write(lab.entry("idea", 150))
    lines = lab.cli("server", "env").stdout.splitlines()
    env = dict(line.removeprefix("export ").split("=", 1) for line in lines) | {
        "RESEARCH_HOME": str(tmp_path / "other")
    }
    with exclusive(Results(address).folder):
        process = lab.start("sweep", "--results-dir", address, **env)
        assert any("Waiting for a sweep on" in line for line in process.stderr)
        assert not Results(address).run_ids()
    assert json.loads(process.communicate()[0])[0]["verdict"] == "winner"


def test_wrong_credentials_or_a_wrong_address_are_named(lab, address):
    lab.write(lab.entry("idea", 150))
    done = lab.cli("sweep", "--results-dir", address, AWS_SECRET_ACCESS_KEY="wrong")
    assert done.returncode == 1
    assert f"Cannot read {address}" in done.stderr
    with pytest.raises(ResearchError, match="s3://BUCKET/PREFIX") as caught:
        Results("s3://key:hunter2@results/a")
    assert "hunter2" not in str(caught.value)
