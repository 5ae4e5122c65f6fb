"""Every error that the harness raises on purpose. Each message names the cause and the fix."""

import errno

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class ResearchError(Exception):
    """The harness could not do what was asked."""

    exit_code = 1


class UsageError(ResearchError):
    """An option has a value that makes no sense."""

    exit_code = 2


class MalformedInput(ResearchError):
    """A file cannot be read as what it should be."""

    exit_code = 10


class Rejected(ResearchError):
    """A change cannot be laid over the workspace."""


class TransportError(ResearchError):
    """The sandbox failed, rather than the command in it. No other error is ever retried."""


class DiskFull(ResearchError):
    """The disk is full. The error's argument is the path that could not be written."""

    def __str__(self) -> str:
        return f"The disk that holds {self.args[0]} is full. Free some space, and the same command continues."


class Drifted(ResearchError):
    """An input is no longer what was frozen."""

    exit_code = 11


class ConstraintBroken(ResearchError):
    """A frozen spec is not what its constraints allow."""

    exit_code = 12


class Tainted(ResearchError):
    """The audit of a benchmark is not clean."""

    exit_code = 23


class OverBudget(ResearchError):
    """The next step might pass the budget. `results` holds what the flow has finished, if anything."""

    exit_code = 22

    def __init__(self, message: str, results: object = None) -> None:
        super().__init__(message)
        self.results = results


class Cancelled(ResearchError):
    """Someone cancelled the flow run in Prefect."""

    exit_code = 130
