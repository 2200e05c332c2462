import tracemalloc

from ntl_tasks.config import Settings
from ntl_tasks.models.ntl import find_neighborhoods
from ntl_tasks.serving.release_builder import ReleaseBuilder
from tests.support.factories import make_article, make_event_index, make_recommender

CLUSTER_SIZE = 2000


def test_batch_memory_is_linear_in_duplicate_cluster_size():
    text = "The river rose two metres overnight and the council has closed both bridges into the old town"
    articles = [
        make_article(f"x{index}", "news", title="River floods the town", text=text) for index in range(CLUSTER_SIZE)
    ]
    event_index = make_event_index(
        [(f"u{index}", "x0", -0.5) for index in range(200)], [*articles, make_article("y", "news")]
    )
    settings = Settings(serving={"cold_model": "poprank_c2", "warm_model": "poprank_c2"})
    recommender = make_recommender(event_index, "poprank_c2", settings=settings)
    builder = ReleaseBuilder(recommender.trained_models, recommender.snapshot, settings)
    (users,) = builder.user_batches
    neighbors = find_neighborhoods(recommender.trained_models, recommender.snapshot, users, settings)
    builder.build_batch(users, neighbors)  # loads the compiled kernels

    tracemalloc.start()
    batch = builder.build_batch(users, neighbors)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (batch.lists.candidates >= 0).sum(axis=1).tolist() == [1] * len(users)
    assert peak_bytes < CLUSTER_SIZE**2
    assert batch.read_counts.tolist() == [1] * len(users)
