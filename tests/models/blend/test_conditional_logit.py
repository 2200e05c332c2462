"""The learner, and the agreement of the network's forward passes: NumPy, the gradient's, and the numba kernels."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from ntl_tasks.config import Settings
from ntl_tasks.models.blend import Blend, kernels
from ntl_tasks.models.blend.conditional_logit import (
    ChoiceDataset,
    FeatureMatrix,
    LogitNetwork,
    OptimizerConfig,
    compute_gradient,
    fit_logit,
    sample_negatives,
)
from ntl_tasks.models.blend.parameters import HorizonNetworks
from tests.support.factories import make_event_index, make_recommender
from tests.support.synthetic_logs import generate_logs

NAMES = ("positive", "negative", "noise")
CONFIG = OptimizerConfig(unit_count=4, max_steps=400, linear_l2=10, hidden_l2=100)


def make_network(rng, names, dtype=np.float32):
    shapes = len(names), (len(names), 4), 4, 4, len(names)
    return LogitNetwork(names, *(rng.normal(0, 0.3, shape).astype(dtype) for shape in shapes))


def compute_option_logits(network, features):
    flat = FeatureMatrix(features.names, features.values.reshape(-1, len(features.names)))
    return network.compute_logits(flat).reshape(features.values.shape[:2])


@pytest.fixture(scope="module")
def scorer_and_users():
    event_index = make_event_index(*generate_logs())
    recommender = make_recommender(event_index, "blend", 12)
    snapshot = recommender.snapshot
    scorer = Blend(Settings()).build_state(recommender.trained_models.parameters["blend"], snapshot.context).scorer
    users = scorer.encode_users(snapshot.load_user_batch(np.arange(len(event_index.user_ids), dtype=np.int32)))
    assert 0 < users.is_warm.sum() < len(users.is_warm)
    return scorer, users, np.tile(np.arange(len(scorer.groups)), (len(users.is_warm), 1))


def test_fit_recovers_planted_weights_from_sampled_negatives_and_shrinks_them_without_data():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 60, 3))
    labels = np.eye(60)[(values @ [1, -0.5, 0] + rng.gumbel(size=(4000, 60))).argmax(axis=1)]
    options, offsets, labels = sample_negatives(np.ones((4000, 60)), labels, 24, rng)
    features = FeatureMatrix(NAMES, np.take_along_axis(values, options[..., None], axis=1))
    dataset = ChoiceDataset(features, offsets, labels)
    np.testing.assert_allclose(fit_logit([dataset], CONFIG).mean_gradient, [1, -0.5, 0], atol=0.12)
    low_weight_dataset = dataset._replace(labels=labels / 10_000)
    np.testing.assert_allclose(fit_logit([low_weight_dataset], CONFIG).mean_gradient, 0, atol=0.05)


def test_network_fitted_on_no_data_outputs_zero():
    assert fit_logit([], CONFIG).compute_logits(FeatureMatrix(NAMES, np.ones((2, 3)))).tolist() == [0, 0]


def test_features_are_matched_to_weights_by_name():
    rng = np.random.default_rng(0)
    network, values = make_network(rng, NAMES), rng.normal(size=(5, 3))
    expected = network.compute_logits(FeatureMatrix(NAMES, values))
    np.testing.assert_allclose(network.compute_logits(FeatureMatrix(NAMES[::-1], values[:, ::-1])), expected)


def test_gradient_equals_finite_differences_of_the_forward_pass():
    rng = np.random.default_rng(0)
    network, features = make_network(rng, NAMES, np.float64), FeatureMatrix(NAMES, rng.normal(size=(6, 5, 3)))
    offsets, labels = rng.normal(size=(6, 5)), rng.random((6, 5))

    def compute_loss():
        return -(labels * log_softmax(offsets + compute_option_logits(network, features), axis=1)).sum()

    loss, expected = compute_loss(), []
    for weights in (network.linear, network.hidden, network.bias, network.output):
        for index in np.ndindex(weights.shape):
            weights[index] += 1e-7
            expected.append((compute_loss() - loss) / 1e-7)
            weights[index] -= 1e-7
    np.testing.assert_allclose(compute_gradient(network, features.values, offsets, labels), expected, atol=1e-5)


def test_serving_kernel_equals_the_forward_pass_on_training_features(scorer_and_users):
    scorer, users, all_groups = scorer_and_users
    features, prior_logits = scorer.gather_features(users, all_groups)
    rng, share = np.random.default_rng(0), scorer.groups.share
    cold, warm = make_network(rng, features.names), make_network(rng, features.names)
    logits = np.where(users.is_warm[:, None], *(compute_option_logits(each, features) for each in (warm, cold)))
    affinity = scorer.compute_affinity(users, HorizonNetworks(cold, cold, warm))[:, : len(share)]
    np.testing.assert_allclose(affinity * share, softmax(np.log(share) + prior_logits + logits, axis=1), rtol=1e-4)


def test_reason_kernel_computes_the_log_lifts_of_the_forward_pass(scorer_and_users):
    scorer, users, all_groups = scorer_and_users
    features, _ = scorer.gather_features(users, all_groups)
    for (name, feature), weights in zip(scorer.cross_features.items(), users.weights, strict=True):
        if feature.reason_codes is not None:
            gains, codes = np.zeros(all_groups.shape, np.float32), np.zeros(all_groups.shape, np.int32)
            slopes, groups = np.ones(len(gains), np.float32), all_groups.astype(np.int32)
            kernels.update_reasons(weights, feature.table, feature.reason_codes, slopes, groups, gains, codes)
            np.testing.assert_array_equal(gains, features.values[..., features.names.index(name)].clip(0))
