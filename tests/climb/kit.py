"""A problem that counts, and agents for it."""

from research import Climber, Problem
from research.climb import Best


def number(run_dir):
    return float((run_dir / "out").read_text())


def program(value):
    return f"X = {value}\nopen('out', 'w').write(str(X))\n"


def add_one(prompt, workdir):
    path = workdir / "solution.py"
    path.write_text(program(int(path.read_text().split()[2]) + 1 if path.exists() else 1))
    return "Added one."


def scripted(*sources):
    waiting, prompts = list(sources), []

    def agent(prompt, workdir):
        prompts.append(prompt)
        if waiting:
            (workdir / "solution.py").write_text(waiting.pop(0))

    agent.prompts = prompts
    return agent


def one_draft(**more):
    return Climber(selector_policy=Best(num_drafts=1), **more)


def problem(**more):
    return Problem("count", **{"score": number, "output": "out", "description": "Count up."} | more)
