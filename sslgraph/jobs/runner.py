"""A job from end to end: read, make features, fit, score, write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sslgraph.core.executor import threads
from sslgraph.core.progress import stage
from sslgraph.io.atomic import check_outputs
from sslgraph.jobs.compute import cluster
from sslgraph.jobs.config import Config, load_job
from sslgraph.jobs.inputs import prepare
from sslgraph.jobs.journal import keeping_journal
from sslgraph.jobs.memory import check_files
from sslgraph.jobs.results import output_paths, write_results
from sslgraph.jobs.review import NO_REVIEW, review_fit
from sslgraph.jobs.scoring import class_codes, score
from sslgraph.jobs.store import Store
from sslgraph.jobs.summary import summarize


def run(config: Config, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Run the job in a YAML file or a mapping, write its results, and return its summary.

    `overrides` has dotted keys, as in `{"model.n_neighbors": 15}`.
    """
    job = load_job(config, overrides)
    check_outputs(
        output_paths(job).values(), job.inputs if isinstance(config, Mapping) else [*job.inputs, Path(config)]
    )
    check_files(job)
    with cluster(job.compute), keeping_journal() as journal, threads(job.model.n_jobs):
        inputs = prepare(job)
        store = Store(job.output.folder, job.output.reuse)
        with journal.rest_as("fit"):
            store.fit(inputs.estimator, inputs.X, inputs.data.y)
        with journal.rest_as("review"):
            review = review_fit(inputs, job.output.suggestions) if job.output.review else NO_REVIEW
        with stage("score"):
            codes = class_codes(inputs.estimator)
            scores = score(inputs, codes)
        summary = summarize(job, inputs, codes, scores) | review.entries | {"reused": store.reused}
        summary = write_results(job, inputs, codes, review, summary, journal)
        store.tidy()
        return summary
