"""Starts `research` by forking a process that has Prefect loaded, which spares each of 150 commands two seconds.

It is a real process with its own session, streams, folder and variables. Only what is read at start-up cannot differ.
"""

import atexit
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["research.flows.sweep_flow", "research.sweep.report.page", "research.cli", "scipy.stats"]
)


def _run(arguments, folder, variables, stdout, stderr):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, pipe in ((1, stdout), (2, stderr)):
        os.dup2(pipe.fileno(), number)
        pipe.close()
    sys.stdout, sys.stderr = os.fdopen(1, "w", closefd=False), os.fdopen(2, "w", 1, closefd=False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["research", *arguments]
    from research.cli import main

    try:
        main()
    finally:  # A forked process would leave without these, and Prefect would lose its last events.
        threading._shutdown()
        atexit._run_exitfuncs()


class Forked:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, arguments, folder, variables):
        self.args = ["research", *arguments]
        pipes = [_CONTEXT.Pipe(duplex=False) for _ in range(2)]
        ends = [writing for _, writing in pipes]
        self._process = _CONTEXT.Process(target=_run, args=(arguments, folder, variables, *ends))
        self._process.start()
        self.pid = self._process.pid
        self.stdout, self.stderr = (os.fdopen(os.dup(reading.fileno())) for reading, _ in pipes)
        for pipe in (end for pair in pipes for end in pair):
            pipe.close()
        self._output = None

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def communicate(self, timeout=None):
        if self._output is None:
            readers = ThreadPoolExecutor(2)
            self._output = [readers.submit(stream.read) for stream in (self.stdout, self.stderr)]
            readers.shutdown(wait=False)
        self.wait(timeout)
        return tuple(text.result(timeout) for text in self._output)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            self.kill()
        self.communicate()
        self.stdout.close()
        self.stderr.close()
