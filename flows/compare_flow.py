"""The `compare` flow."""

from research._util.progress import say
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.flows.sweep_flow import measure
from research.store.models import Comparison
from research.sweep.comparison import Revisions
from research.sweep.options import CompareOptions


@flow("compare")
def compare(options: CompareOptions) -> Comparison:
    """Say whether `head`, by default the working tree, runs a command faster or slower than `base`."""
    revisions = Revisions.resolve(options)
    project = revisions.project(**options.shared_values)
    queue = revisions.queue(project, options)
    say("Baseline:  {}\nTreatment: {}".format(*revisions.describe()))
    with Study("compare", project) as study:
        judgement = measure(study, queue)
        (verdict,) = judgement.verdicts
        tolerance = queue.hypotheses[0].metrics[0].min_effect if options.tolerance else None
        return study.account.conclude(revisions.answer(verdict, tolerance, is_same=bool(judgement.unchanged)))
