"""The audit of each attempt in a benchmark."""

from collections import Counter
from collections.abc import Iterator

from research._util.text import brief
from research.bench.attempts import NO_ANSWER, BenchStudy, TaskAttempt
from research.bench.audit import traces
from research.bench.audit.catalog import BLOCKED, GAPS, NO_TRACE, REFUSED, UNFINISHED
from research.bench.audit.findings import AttemptAudit, Audit, Finding, State
from research.bench.audit.rules import Rules
from research.bench.spec import Policy


def audit(study: BenchStudy) -> Audit:
    rules = Rules(Policy.model_validate(study.sealed.get("policy") or {}), study.sealed.get("network") or ())
    attempts = tuple(_audited(attempt, rules) for attempt in study.attempts)
    states = Counter(attempt.state for attempt in attempts)
    return Audit(
        run_id=study.id,
        clean=states["clean"],
        tainted=states["tainted"],
        untraced=states["untraced"],
        attempts=attempts,
    )


def _audited(attempt: TaskAttempt, rules: Rules) -> AttemptAudit:
    findings = []
    if is_unfinished := attempt.status in NO_ANSWER:
        error = attempt.error or "it has not run to its end"
        findings.append(Finding(rule=UNFINISHED, evidence=brief(error)))
    elif attempt.trace_error and not attempt.trajectory:
        findings.append(Finding(rule=NO_TRACE, evidence=brief(attempt.trace_error, 200)))
    if attempt.trajectory or not (is_unfinished or attempt.trace_error):
        findings += _traced(attempt, rules)
    stopped = {(f.subagent, f.step, f.evidence) for f in findings if f.outcome == "blocked"}
    if len(stopped) < len(attempt.blocked):
        unseen = [call for call in attempt.blocked if not any(evidence in call for *_, evidence in stopped)]
        findings += [Finding(rule=BLOCKED, evidence=brief(call, 200), outcome="blocked") for call in unseen]
    if REFUSED not in rules.policy.lifted:
        findings += [Finding(rule=REFUSED, evidence=brief(h), outcome="blocked") for h in attempt.refused]
    is_tainted = any(finding.rule not in GAPS for finding in findings)
    state: State = "tainted" if is_tainted else "untraced" if findings else "clean"
    return AttemptAudit(task=attempt.task, attempt=attempt.attempt, state=state, findings=tuple(findings))


def _traced(attempt: TaskAttempt, rules: Rules) -> Iterator[Finding]:
    watch = rules.watch((change.path, change.content) for change in attempt.changes if change.content)
    last = None
    for item in traces.read(attempt.trajectory, timed_out=attempt.status == "agent-timeout"):
        if isinstance(item, traces.Gap):
            who = item.subagent and brief(item.subagent)
            yield Finding(rule=item.rule, evidence=brief(item.evidence, 200), step=item.step, subagent=who)
        else:
            last = item
            for rule, evidence in watch.hits(item.tool, item.arguments):
                yield _finding(rule, evidence, item)
    if last:
        yield from (_finding(rule, evidence, last) for rule, evidence in watch.rest())


def _finding(rule: str, evidence: str, call: traces.Call) -> Finding:
    return Finding(
        rule=rule,
        evidence=evidence,
        outcome=None if rule in GAPS else "blocked" if call.was_blocked else "ran",
        step=call.step,
        subagent=call.subagent and brief(call.subagent),
        tool=brief(call.tool),
    )
