"""The functions that a cluster's worker runs for a study. They need no disk in common with its machine."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from research._util.files import remove_tree
from research._util.home import state_dir
from research.errors import TransportError
from research.execution import caches, pool
from research.sandbox import backends
from research.sandbox.contract import Runtime
from research.workspace import trees

LEASE_SECONDS = 20
"""A worker that hears nothing from a study for this long ends that study's runs."""
_leases: dict[str, threading.Event] = {}


def begin(series: str, jobs: int, runtimes: Mapping[str, Runtime]) -> None:
    for name in {runtime.backend for runtime in runtimes.values()}:
        backends.backend(name).tidy()
    stack = ExitStack()
    stack.enter_context(caches.in_use())
    pool.start(series, jobs, runtimes)
    _leases[series] = renewed = threading.Event()

    def watch() -> None:
        with stack:
            while renewed.wait(LEASE_SECONDS) and _leases.get(series) is renewed:
                renewed.clear()
            if _leases.get(series) is renewed:
                end(series)

    threading.Thread(target=watch, daemon=True).start()


def renew(series: str) -> bool:
    if lease := _leases.get(series):
        lease.set()
    return lease is not None


def end(series: str) -> None:
    if lease := _leases.pop(series, None):
        lease.set()
    pool.stop(series)


def lacking(names: Sequence[str]) -> list[str]:
    return [tree for tree in names if not trees.touch(tree)]


def _incoming(transfer: str) -> Path:
    return state_dir("cache", "arriving", transfer)


def receive(transfer: str, pieces: Sequence[tuple[str, bytes]]) -> None:
    """Append pieces to the file contents with these hashes. A large file arrives in several pieces."""
    for content_hash, piece in pieces:
        with (_incoming(transfer) / content_hash).open("ab") as file:
            file.write(piece)


def assemble(transfer: str, listing: trees.Listing, times: Mapping[str, int]) -> None:
    def write(path: str, place: Path) -> None:
        kind, _, content_hash = listing[path].partition(":")
        content = (_incoming(transfer) / content_hash).read_bytes()
        if trees.describe(kind, content) != listing[path]:
            raise TransportError(f"{path} was damaged on its way to a worker.")
        trees.put(place, kind, content)

    try:
        trees.store(listing, write, times)
    finally:
        remove_tree(_incoming(transfer))
