import os
import signal

import pytest

from research.sandbox.bubblewrap import pidfd


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
def test_a_python_without_pidfds_runs_a_sandbox(sh, monkeypatch):
    for module, name in ((os, "pidfd_open"), (os, "P_PIDFD"), (signal, "pidfd_send_signal")):
        monkeypatch.delattr(module, name, raising=False)
    assert sh("echo ran").stdout == b"ran\n"


def test_a_failed_call_says_why():
    with pytest.raises(OSError, match="Bad file descriptor"):
        pidfd.kill(-1)
