"""Reads a command's CPU time and memory from the cgroup files that its container sees."""

from research.limits import MIB
from research.sandbox.contract import Outcome
from research.sandbox.supervisor import Report

_V2 = ("cpu.stat", "memory.peak", "memory.events")
_V1 = ("cpuacct/cpuacct.usage", "memory/memory.max_usage_in_bytes", "memory/memory.oom_control")
FILES = tuple(f"/sys/fs/cgroup/{name}" for name in (*_V2, *_V1))


def apply(report: Report) -> Outcome:
    before, after = report.before, report.after

    def grown(*per_unit: tuple[str, float]) -> float | None:
        known = ((name, unit) for name, unit in per_unit if name in before and name in after)
        return next(((after[name] - before[name]) / unit for name, unit in known), None)

    peak = after.get("memory.peak") or after.get("memory.max_usage_in_bytes")
    killed = grown(("memory.events oom_kill", 1), ("memory.oom_control oom_kill", 1))
    return report.outcome.model_copy(
        update={
            "cpu_s": grown(("cpu.stat usage_usec", 1e6), ("cpuacct.usage", 1e9)),
            "max_rss_mb": peak / MIB if peak else None,
            "exceeded": "memory" if killed else report.outcome.exceeded,
        }
    )
