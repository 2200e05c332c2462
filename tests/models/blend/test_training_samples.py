"""Training examples equal what serving and the replay protocol see at the same timestamp."""

from functools import partial

import numpy as np
import pytest

from ntl_tasks.common.arrays import find_indices
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.config import Settings
from ntl_tasks.data.context import Horizon
from ntl_tasks.data.matrices import build_training_data
from ntl_tasks.data.splits import build_replay_split
from ntl_tasks.models.blend.features.user import UserFeatureLookup, select_user_rows
from ntl_tasks.models.blend.training_samples import TrainingSampler, TrainingWindow
from tests.support.factories import MIDNIGHT, hour_to_timestamp, make_event_index
from tests.support.synthetic_logs import generate_logs

SETTINGS = Settings()


@pytest.fixture(scope="module")
def event_index():
    return make_event_index(*generate_logs())


@pytest.fixture(scope="module")
def sampler(event_index):
    return TrainingSampler(build_training_data(event_index, MIDNIGHT, SETTINGS), SETTINGS)


def list_recent_reads(context):
    reads = context.recent_reads
    articles = context.articles.hashes[context.candidates[reads.candidate]]
    return sorted(zip(reads.user_hashes[reads.reader], articles, strict=True))


@pytest.mark.parametrize("lag_us", [0, 3 * HOUR_US // 2])
def test_training_hour_equals_the_replay_split(event_index, sampler, lag_us):
    as_of = hour_to_timestamp(-9)
    example, context = sampler.build_example(TrainingWindow(Horizon.HOUR, sampler.days[-1], as_of, lag_us))
    split = build_replay_split(event_index, as_of, SETTINGS, sampler.data.matrices.vocabulary, lag_us)
    assert sorted(context.candidates) == sorted(split.snapshot.context.candidates)
    assert list_recent_reads(context) == list_recent_reads(split.snapshot.context) != []

    actual = sampler.load_readers(example, np.ones(len(example.labels.readers), bool))
    expected = split.snapshot.load_user_batch(split.users[find_indices(np.diff(split.relevant.indptr) > 0)])
    assert actual.hashes.tolist() == expected.hashes.tolist() != []
    assert actual.history.indices.tolist() == expected.history.indices.tolist()
    np.testing.assert_allclose(actual.ages, expected.ages, atol=1e-3)
    np.testing.assert_array_equal(actual.profiles.toarray(), expected.profiles.toarray()[:, : len(context.genres)])


def test_user_lookup_of_an_earlier_midnight_equals_that_of_its_fit(event_index, sampler):
    midnight = hour_to_timestamp(-24)
    earlier = build_training_data(event_index, midnight, SETTINGS)
    lookup = UserFeatureLookup(earlier.users.hashes, partial(select_user_rows, earlier.matrices.users))

    def find_features(lookup, context):
        is_returning, profiles, history = lookup.find_returning_readers(event_index.user_hashes)
        articles = context.articles.hashes[history.indices]
        return is_returning.tolist(), profiles.sum(axis=1).tolist(), history.indptr.tolist(), articles.tolist()

    expected = find_features(lookup, earlier.context)
    assert 0 < sum(expected[0]) < len(sampler.data.users)
    assert find_features(sampler.create_user_lookup(midnight), sampler.data.context) == expected
