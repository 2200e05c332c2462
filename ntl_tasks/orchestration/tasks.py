"""The tasks that both DAGs share. Each calls the module of its name in ntl_tasks.pipeline."""

from typing import Any

from airflow.sdk import task

from ntl_tasks.orchestration.runtime import open_task_context
from ntl_tasks.pipeline.run_spec import RunSpec


def add_scoring_tasks(run_spec: Any, shard_count: int) -> Any:
    """Add matrices → neighborhoods → score, and return the last. `run_spec` is the XCom with a RunSpec's text."""
    previous: Any = matrices(run_spec)
    for shard_task in (neighborhoods, score):
        # Airflow uses the docstring as doc_md only for an unmapped task.
        partial = shard_task.override(doc_md=shard_task.__doc__).partial(run_spec=run_spec)
        previous = previous >> partial.expand(shard=list(range(shard_count)))
    return previous


@task
def matrices(run_spec: str) -> None:
    """Builds the user-genre and user-category matrices and fits the models, from the events before the cutoff."""
    from ntl_tasks.pipeline.matrices import build_matrices

    with open_task_context() as project:
        build_matrices(project, RunSpec.parse(run_spec))


@task
def neighborhoods(run_spec: str, shard: int) -> None:
    """Finds, for one shard of the cold users, the warm users with the most similar app profiles."""
    from ntl_tasks.pipeline.neighborhoods import compute_neighborhoods

    with open_task_context() as project:
        compute_neighborhoods(project, RunSpec.parse(run_spec), shard)


@task
def score(run_spec: str, shard: int) -> None:
    """Ranks the candidate articles for one shard of the users."""
    from ntl_tasks.pipeline.score import score_shard

    with open_task_context() as project:
        score_shard(project, RunSpec.parse(run_spec), shard)


@task
def publish(run_spec: str, **context: Any) -> None:
    """Checks the lists, stores them as a release and makes it live atomically, unless a newer one is live."""
    from ntl_tasks.pipeline.publish import publish_release

    with open_task_context() as project:
        publish_release(project, RunSpec.parse(run_spec), context["params"]["force"])
