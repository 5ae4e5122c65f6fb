"""A run's report: one HTML file that needs nothing else."""

from importlib import import_module

from research.store.reader import Results


def render(results: Results, run_id: str) -> str:
    """Only that flow's page is imported, since some need Matplotlib."""
    flow = results.manifest(run_id).flow
    module = import_module(f"research.{flow if flow in ('bench', 'climb', 'infer') else 'sweep'}.report.page")
    page: str = module.render(results, run_id)
    return page
