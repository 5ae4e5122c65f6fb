"""Reopens stdout and stderr so that a study continues when nobody reads them any more."""

import io
import os
import sys
from typing import Any, TextIO


class _LossyFile(io.FileIO):
    """A file that drops a write which fails with the `ignored` error."""

    def __init__(self, descriptor: int, ignored: type[OSError]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._ignored = ignored

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except self._ignored:
            return len(data)
        except OSError as error:
            self._ignored = OSError  # Python would report it again as it exits.
            raise OSError(error.errno, error.strerror, "stdout") from None


def _reopened(stream: TextIO | None, descriptor: int, ignored: type[OSError]) -> TextIO:
    if stream is None:  # The shell closed it, as with `>&-`.
        return open(os.devnull, "w")  # noqa: PTH123
    raw = io.BufferedWriter(_LossyFile(descriptor, ignored))
    # The escapes are for terminals that are not UTF-8.
    return io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True)


def outlive_readers() -> None:
    """Make stderr ignore every write error, and stdout, which holds results, only a closed pipe."""
    sys.stdout = _reopened(sys.stdout, 1, BrokenPipeError)
    sys.stderr = _reopened(sys.stderr, 2, OSError)
