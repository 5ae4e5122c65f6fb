"""The cores, GPUs, memory and disk that this machine offers to runs."""

import os
import platform
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from research._util.base_model import digest
from research._util.home import home, state_dir
from research.errors import NO_ROOM, Cancelled, DiskFull, OverBudget, TransportError
from research.limits import GIB, MIB
from research.sandbox.contract import Limits
from research.spec.hypothesis import Resources


def _read(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


def name() -> str:
    """Return the host name under which runs are compared. Two homes share no caches, so count as two hosts."""
    return f"{socket.gethostname()}:{digest(str(home()))[:6]}"


@cache
def cpus() -> tuple[int, ...]:
    """Return the CPUs that this process may use, with the hardware threads of one core next to each other."""
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)

    def first_sibling(cpu: int) -> tuple[int, int]:
        match = re.match(r"\d+", _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"))
        return int(match[0]) if match else cpu, cpu

    return tuple(sorted(usable, key=first_sibling))


@cache
def gpus() -> dict[int, str]:
    """Return the model of each NVIDIA GPU, by device number."""
    found = {}
    for path in sorted(Path("/proc/driver/nvidia/gpus").glob("*/information")):
        facts = dict(re.findall(r"^([^:\n]+):\s*(.*)$", _read(str(path)), re.MULTILINE))
        if Path(f"/dev/nvidia{facts.get('Device Minor')}").exists():
            found[int(facts["Device Minor"])] = facts.get("Model", "unknown")
    return found


def gpu_fingerprint() -> list[str]:
    return [*sorted(set(gpus().values())), _read("/sys/module/nvidia/version").strip()]


@cache
def hardware() -> dict[str, str]:
    model = re.search(r"^(?:model name|CPU part)\s*: (.*)$", _read("/proc/cpuinfo"), re.MULTILINE)
    return {
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": model[1] if model else platform.machine(),
        "cores": str(os.cpu_count()),
    }


def parts() -> dict[str, str]:
    """Return the entries of `Runtime.parts` that describe the machine."""
    facts = hardware()
    return {"the kernel": facts["system"], "the processor": f"{facts['cpu']}, {facts['cores']} cores"}


def free_disk() -> int:
    return shutil.disk_usage(state_dir("scratch")).free


def require_disk() -> None:
    """Raise `TransportError` if the disk is full, since a command that fails then is not at fault."""
    if free_disk() < 32 * MIB:
        raise TransportError(f"The disk that holds {home()} is full. Free some space, as with `research gc`.")


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    """Turn any error on a full disk into `DiskFull`. Git, SQLite and Prefect do not name that cause."""
    try:
        yield
    except (DiskFull, Cancelled, OverBudget):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise DiskFull(error.filename2 or error.filename or _full_folder() or home()) from None
        if folder := _full_folder():
            raise DiskFull(folder) from None
        raise


def _full_folder() -> Path | None:
    folders = (home(), Path(tempfile.gettempdir()))
    return next((f for f in folders if f.exists() and shutil.disk_usage(f).free < MIB), None)


def limits_for(resources: Resources) -> Limits:
    """Return the user's limits, with shares of the machine as defaults so that no run can take it down.

    The shares do not depend on `--jobs`, which is not sealed and so must not decide whether a run fails.
    """
    memory = resources.memory or psutil.virtual_memory().total // 2
    return Limits(
        memory=memory,
        shared_memory=resources.shared_memory or min(memory // 2, 4 * GIB),
        disk=resources.disk or max(min(10 * GIB, free_disk() // 2), GIB),
        output=resources.output or 256 * MIB,
        processes=resources.processes,
    )
