"""Every backend is held to these. Commands use only what busybox has."""

import os
import socket
import subprocess
import sys
import uuid

import psutil
import pytest

from research.errors import TransportError
from research.limits import MIB
from research.workspace.layers import lay

DELETE_OLD = b"--- a/old.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n"


def unique_sleep():
    return f"sleep 9{uuid.uuid4().int % 10**6:06}"


def is_running(command):
    return any(" ".join(p.info["cmdline"] or ()) == command for p in psutil.process_iter(["cmdline"]))


def test_gives_exit_code_and_both_streams(sh):
    outcome = sh("printf 'out\\377'; echo err >/dev/stderr; exit 3")
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (3, b"out\xff", b"err\n")


def test_arguments_and_variables_arrive_as_they_are(backend, spec):
    words = ["a b", "$(touch x)", "'\"`\\", "two\nlines\n", "", "  é€😀ÁÂÃ ", "*", "--", "=", "."]
    with backend.open(spec) as sandbox:
        printed = sandbox.run(["printf", "%s|", *words], timeout=30)
        variable = sandbox.run(["sh", "-c", 'printf %s "$V"'], timeout=30, env={"V": "".join(words)})
    assert printed.stdout.decode() == "".join(f"{word}|" for word in words)
    assert variable.stdout.decode() == "".join(words)


def test_a_missing_program_or_a_signal_is_an_outcome(backend, spec):
    with backend.open(spec) as sandbox:
        assert sandbox.run(["no-such-program"], timeout=30).exit_code == 127
        assert sandbox.run(["sh", "-c", "kill -SEGV $$"], timeout=30).exit_code == 139
        assert sandbox.run(["sh", "-c", "kill -9 -1; kill -INT 1; exit 4"], timeout=30).exit_code == 4


def test_writes_stay_in_their_sandbox(sh, project):
    assert sh("./run.sh && echo changed >sub/data.txt && rm old.txt && : >new && : >/tmp/t && : >~/h").ok
    assert sh("cat sub/data.txt old.txt; ls new /tmp/t ~/h").stdout == b"original\nold\n"
    assert (project / "sub" / "data.txt").read_text() == "original\n"


def test_an_arm_adds_changes_and_deletes_files(sh, spec):
    files = {"sub/data.txt": "arm\n", "a/é b.txt": "new\n", "run.sh": "#!/bin/sh\necho arm ran\n"}
    workspace = lay(spec.workspace.base, files=files, patch=DELETE_OLD)
    outcome = sh("cat sub/data.txt a/*; ./run.sh; ls; echo more >>a/*", workspace=workspace)
    assert outcome.stdout == b"arm\nnew\narm ran\na\nrun.sh\nsub\n"
    assert outcome.ok


def test_commands_share_files_and_export_them(backend, spec, tmp_path):
    secret = tmp_path / "host-secret"
    secret.write_text("secret")
    with backend.open(spec) as sandbox:
        sandbox.run(["sh", "-c", f"mkdir out; printf 'a\\0b' >out/bin; ln -s {secret} out/link"], timeout=30)
        assert sandbox.run(["test", "-f", "out/bin"], timeout=30).ok
        assert sandbox.export("out", "old.txt") == {"out/bin": b"a\0b", "old.txt": b"old\n"}
        assert sandbox.export("absent") == {}


def test_later_sandboxes_start_from_a_checkpoint(backend, spec, sh):
    key = uuid.uuid4().hex * 2
    arm = spec.model_copy(
        update={"workspace": lay(spec.workspace.base, files={"arm": "1"}), "for_setup": True}
    )
    assert not backend.has_checkpoint(key)
    with backend.open(arm) as sandbox:
        sandbox.run(
            ["sh", "-c", "echo built >~/built; ln -s ~/built built; rm -r sub old.txt; mkdir sub"], timeout=30
        )
        sandbox.checkpoint(key)
    assert backend.has_checkpoint(key)
    for _ in range(2):
        assert (
            sh("cat built; ls . sub; rm built", checkpoint=key).stdout
            == b"built\n.:\narm\nbuilt\nrun.sh\nsub\n\nsub:\n"
        )


def test_sees_nothing_of_the_host(sh, monkeypatch, tmp_path, research_home):
    monkeypatch.setenv("HOST_ONLY", "leaked")
    (tmp_path / "beside").write_text("leaked")
    outcome = sh(
        f"env; cat /proc/1/environ {tmp_path}/beside /etc/shadow; ls {research_home} /proc/{os.getpid()}"
    )
    assert b"leaked" not in outcome.stdout
    assert b"root:" not in outcome.stdout
    assert outcome.stderr.count(b"No such file") == 4


def test_has_no_capabilities(sh):
    status = dict(
        line.split(":\t")
        for line in sh("cat /proc/self/status").stdout.decode().splitlines()
        if ":\t" in line
    )
    assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd", "CapAmb")} == {0}
    assert status["NoNewPrivs"] == "1"


def test_has_only_its_own_loopback(sh):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        outcome = sh(f"nc 127.0.0.1 {port} </dev/null || bash -c ': </dev/tcp/127.0.0.1/{port}'")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert b"refused" in outcome.stderr
    assert b"localhost" in sh("cat /etc/hosts").stdout


def test_data_is_read_only(sh, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "rows").write_text("rows\n")
    outcome = sh(
        "cat data/rows /mnt/x/rows; : >data/rows",
        mounts={"data": tmp_path / "set", "/mnt/x": tmp_path / "set"},
    )
    assert outcome.stdout == b"rows\nrows\n"
    assert not outcome.ok
    assert (tmp_path / "set" / "rows").read_text() == "rows\n"


def test_stays_on_its_cores(sh):
    cpu = max(os.sched_getaffinity(0))
    assert f"Cpus_allowed_list:\t{cpu}\n".encode() in sh("cat /proc/self/status", cpus=(cpu,)).stdout


def test_a_hang_is_stopped_with_all_its_children(sh):
    sleep = unique_sleep()
    outcome = sh(f"echo begun; setsid {sleep} & trap '' TERM; {sleep}", timeout=0.5)
    assert (outcome.exceeded, outcome.exit_code, outcome.stdout) == ("time", None, b"begun\n")
    assert not is_running(sleep)


def test_a_background_process_ends_with_its_command(backend, spec):
    sleep = unique_sleep()
    with backend.open(spec) as sandbox:
        assert sandbox.run(["sh", "-c", f"setsid {sleep} & sleep 0.1"], timeout=30).ok
        assert not is_running(sleep)


@pytest.mark.parametrize(
    ("limit", "script"),
    [
        ("processes", "while :; do (sleep 60 &) 2>/dev/null; done & sleep 60"),
        ("memory", "head -c 2000000000 /dev/zero | tail -n 1 >/dev/null"),
        ("disk", "head -c 500000000 /dev/zero >big"),
        ("disk", "for i in $(seq 200); do head -c 1000000 /dev/zero >/tmp/$i; done"),
        ("output", "yes"),
        ("output", "yes >&2"),
    ],
)
def test_a_limit_stops_the_command(sh, limit, script):
    outcome = sh(script)
    assert outcome.exceeded == limit
    assert len(outcome.stdout) <= 8 * MIB


def test_the_kernel_caps_processes_between_polls(sh, spec):
    outcome = sh("i=0; while [ $i -lt 300 ]; do sleep 60 & i=$((i+1)); echo $i; done")
    assert int(outcome.stdout.split()[-1]) <= spec.limits.process_ceiling


def test_shared_memory_has_a_size(sh):
    assert sh("head -c 4000000 /dev/zero >/dev/shm/a").ok
    assert b"No space" in sh("dd if=/dev/zero of=/dev/shm/a bs=1000000 count=12").stderr


def test_only_the_end_of_long_output_is_kept(backend, spec):
    with backend.open(spec) as sandbox:
        outcome = sandbox.run(["seq", "500000"], timeout=30, keep=14)
    assert (outcome.ok, outcome.stdout) == (True, b"499999\n500000\n")


def test_measures_the_command_itself(backend, spec):
    """The second command follows a heavy one in the same sandbox, and must not be charged for it."""
    work = "head -c 100000000 /dev/zero | tail -n 1 >/dev/null; cut -d' ' -f14-17 /proc/$$/stat"
    with backend.open(spec) as sandbox:
        busy, idle = (sandbox.run(["sh", "-c", script], timeout=60) for script in (work, "sleep 0.3"))
    own_count = sum(map(int, busy.stdout.split())) / os.sysconf("SC_CLK_TCK")
    assert idle.cpu_s < own_count <= busy.cpu_s
    assert 95 < busy.max_rss_mb < 200


def test_a_small_command_is_not_charged_for_the_harness_s_memory(sh):
    assert sh("true").max_rss_mb < 20


def test_a_broken_sandbox_is_a_transport_error(sh, tmp_path):
    with pytest.raises(TransportError, match="absent"):
        sh("true", mounts={"data": tmp_path / "absent"})


def test_is_gone_after_its_opener_is_killed(backend, spec, wait_until):
    sleep = unique_sleep()
    opener = (
        "import sys; from research.sandbox.backends import backend; from research.sandbox.contract import SandboxSpec\n"
        "spec = SandboxSpec.model_validate_json(sys.argv[1])\n"
        "with backend(spec.runtime.backend).open(spec) as box: box.run(sys.argv[2].split(), timeout=600)"
    )
    with subprocess.Popen([sys.executable, "-c", opener, spec.model_dump_json(), sleep]) as process:
        wait_until(lambda: is_running(sleep))
        process.kill()
    wait_until(lambda: not is_running(sleep))
