"""Converts one of Harbor's trials to an attempt."""

from pathlib import Path

from research._util.text import brief
from research.bench.attempts import Status, TaskAttempt
from research.bench.harbor import traces
from research.bench.harbor.files import HarborTrial, Phase
from research.bench.scores.passes import known_sum

_NAMES: dict[Status, str] = {
    "unfinished": "CancelledError",
    "agent-timeout": "AgentTimeoutError",
    "verifier-error": "VerifierTimeoutError RewardFileNotFoundError RewardFileEmptyError VerifierOutputParseError",
    "transport-error": (
        # The sandbox.
        "EnvironmentStartTimeoutError SandboxBuildFailedError AgentSetupTimeoutError HealthcheckError "
        "SSHAccessError GKEExecStreamClosedError GKEPodNotFoundError RuntimeRequestError AddTestsDirError "
        "DownloadVerifierDirError "
        # The model's endpoint, as Harbor's own agents and as LiteLLM name its errors.
        "ApiError ApiRateLimitError ApiInternalServerError ApiOverloadedError ApiConnectionClosedError "
        "ApiResponseStalledError UnknownApiError NetworkConnectionError ApiConnectionError ApiUsageLimitError "
        "AgentAuthenticationError ModelNotFoundError ApiProviderResourceNotFoundError RateLimitError "
        "InternalServerError ServiceUnavailableError APIConnectionError APIError Timeout BadRequestError "
        "UnprocessableEntityError UnsupportedParamsError APIResponseValidationError BudgetExceededError "
        "AuthenticationError PermissionDeniedError NotFoundError "
        # Harbor itself.
        "ServiceOperationsUnsupportedError VercelScopeError DspyImportError MissingExtraError RegradeError"
    ),
    "agent-error": (
        "ContextWindowExceededError OutputTokenExceededError ContextLengthExceededError "
        "OutputLengthExceededError AgentSafetyRefusalError ContentPolicyViolationError"
    ),
}
_STATUSES = {name: status for status, names in _NAMES.items() for name in names.split()}


def _status(phase: Phase, exception: str, has_begun: bool) -> Status:
    """Return an exception's status. Once the agent has begun, only a service's error is a transport error."""
    if exception in _STATUSES:
        return _STATUSES[exception]
    if not has_begun:
        return "transport-error"
    is_agents = exception == "NonZeroAgentExitCodeError" or not phase.verifier or phase.verifier_result
    return "agent-error" if is_agents else "verifier-error"


def _outcome(trial: HarborTrial, rewards: dict[str, float]) -> tuple[Status, str | None]:
    phases: list[Phase] = [*(trial.step_results or ()), trial]
    for phase in phases:
        if failure := phase.exception_info:
            has_begun = any(one.agent_execution for one in phases)
            error = f"{failure.exception_type}: {brief(failure.exception_message, 400)}".removesuffix(": ")
            return _status(phase, failure.exception_type, has_begun), error
    return ("scored", None) if rewards else ("verifier-error", "the trial has no reward")


def as_attempt(folder: Path, trial: HarborTrial, task: str, number: int) -> TaskAttempt:
    given = trial.verifier_result.rewards if trial.verifier_result else None
    rewards = {name: value for name, value in (given or {}).items() if value is not None}
    status, error = _outcome(trial, rewards)
    steps = trial.step_results or []
    names = [step.step_name for step in steps]
    used = [trial.agent_result] if trial.agent_result else [s.agent_result for s in steps if s.agent_result]
    trajectory, notes = traces.trajectory(folder, names)
    start, end = trial.started_at, trial.finished_at
    return TaskAttempt(
        task=task,
        attempt=number,
        status=status,
        error=error,
        rewards=rewards,
        cost_usd=known_sum(usage.cost_usd for usage in used),
        tokens=known_sum(n for usage in used for n in (usage.n_input_tokens, usage.n_output_tokens)),
        seconds=(end - start).total_seconds() if start and end else None,
        model=trial.config.agent.model_name,
        trajectory=trajectory,
        notes=tuple(notes),
        trace_error=notes[0] if notes else "",
        output=traces.output(folder, names),
    )
