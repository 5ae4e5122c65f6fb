"""An inference's report."""

from research.errors import ResearchError
from research.store.reader import Results


def render(results: Results, run_id: str) -> str:
    raise ResearchError("No report yet.")
