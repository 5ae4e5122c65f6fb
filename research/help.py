"""One line on each option, for `--help` and for the forms in the Prefect UI."""

HELP = {
    "queue": "The queue file. By default, the project's hypotheses/queue.json.",
    "results_dir": "Where results are kept: a folder, or s3://BUCKET/PREFIX. By default, research-results.",
    "sandbox": "docker, bubblewrap, or a plugin's name. By default, Docker for an image, else bubblewrap.",
    "dask": "The address of a Dask scheduler whose workers are to make the runs.",
    "notify": "A Prefect notification block, as TYPE/NAME, that gets the summary.",
    "retest": "Measure a decided change again once the workspace or the options have changed.",
    "propose": "First append this many variants from the queue's parameter spaces.",
    "jobs": "How many runs at a time, each on its own cores. By default, one.",
    "seed": "Seeds the order of runs and each RESEARCH_SEED. By default, random and recorded.",
    "fresh": "Measure again what already has a verdict. It counts as another attempt.",
    "alpha": "The chance that a sweep names any false winner. By default, and at most, 0.05.",
    "reps": "A fixed number of confirmation rounds. By default, as many as the evidence needs.",
    "max_reps": "The most confirmation rounds for one hypothesis.",
    "top_k": "The most hypotheses to confirm. By default, all that are promising.",
    "max_runs": "Stop within this many sandbox runs. The next sweep continues.",
    "max_time": "Start no run after this long, such as 90s, 20m or 8h. The next sweep continues.",
    "rounds": "How many pairs of baseline runs to make. By default, 12.",
    "n_proposals": "How many variants to append. By default, a grid of up to 64, or else 16 samples.",
}
