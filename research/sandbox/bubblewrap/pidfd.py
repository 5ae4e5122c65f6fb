"""Process file descriptors. Pythons built for old kernels, such as conda-forge's, lack these in `os` and `signal`."""

import ctypes
import os
import signal

_SEND_SIGNAL, _OPEN = 424, 434  # Linux numbers its newer calls alike on x86, Arm, POWER, s390 and RISC-V.
_P_PIDFD = 3
_LIBC = ctypes.CDLL(None, use_errno=True)


def _call(*arguments: int) -> int:
    result: int = _LIBC.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def of(pid: int) -> int:
    return _call(_OPEN, pid, 0)


def kill(handle: int) -> None:
    _call(_SEND_SIGNAL, handle, signal.SIGKILL, 0, 0)


def wait(handle: int) -> None:
    """Wait until the child has ended, without reaping it."""
    os.waitid(_P_PIDFD, handle, os.WEXITED | os.WNOWAIT)
