"""Which events a command's wall time lies between, on a clock that only the test moves."""

from types import SimpleNamespace

import pytest

from research.sandbox import supervisor
from research.sandbox.supervisor import STDERR, STDOUT, Channel, supervise
from tests.sandbox.conftest import LIMITS


class SlowSandbox(Channel):
    """It takes 7 s to start, 3 s for the command, and 11 s to end what the command left running."""

    poll_seconds = 3600
    now = 0

    def send(self, data):
        _, self.opening, self.token, _ = data.split(b"\n")[0].split()

    def chunks(self):
        for seconds, stream, chunk in (
            (7, STDOUT, self.opening + b" start\n"),
            (1, STDOUT, b"result\n"),
            (2, STDOUT, self.token + b" exit 0\n"),
            (11, STDOUT, self.token + b" done\n"),
            (0, STDERR, self.token + b" done\n"),
        ):
            self.now += seconds
            yield stream, chunk

    def exceeded(self):
        return None

    def kill(self):
        pytest.fail("the command has ended by itself")


@pytest.mark.parametrize(("timeout", "exceeded"), [(4, None), (2, "time")])
def test_wall_time_and_timeout_count_from_the_command_s_start_to_its_exit(monkeypatch, timeout, exceeded):
    channel = SlowSandbox()
    monkeypatch.setattr(supervisor, "time", SimpleNamespace(monotonic=lambda: channel.now))
    outcome = supervise(channel, ["true"], env={}, timeout=timeout, limits=LIMITS, keep=100).outcome
    assert (outcome.wall_s, outcome.exceeded, outcome.stdout) == (3, exceeded, b"result\n")
