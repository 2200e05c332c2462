"""Conditional logit: P(option) = softmax(offset + network(features)), fitted by Adam with negative sampling.

The network's output starts at zero and has an L2 penalty, so without data the offset, which holds the prior, remains.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ntl_tasks.common.arrays import FloatArray, IntArray

_OPTIONS_PER_BATCH = 4096
_MASKED_OFFSET = -1e4
_LEARNING_RATE = 0.02


@dataclass(frozen=True)
class FeatureMatrix:
    names: tuple[str, ...]
    values: FloatArray  # (..., len(names))


def stack_features(columns: Mapping[str, FloatArray], dtype: type = np.float64) -> FeatureMatrix:
    return FeatureMatrix(tuple(columns), np.column_stack(list(columns.values())).astype(dtype, copy=False))


@dataclass(frozen=True)
class LogitNetwork:
    """x @ linear + relu(x @ hidden + bias) @ output. One without features was fitted on no data, and outputs 0."""

    feature_names: tuple[str, ...]
    linear: FloatArray  # (feature_count,)
    hidden: FloatArray  # (feature_count, unit_count)
    bias: FloatArray  # (unit_count,)
    output: FloatArray  # (unit_count,)
    mean_gradient: FloatArray  # (feature_count,), of the output, over the training options that were chosen

    def select_features(self, names: tuple[str, ...]) -> LogitNetwork:
        """Return the network with only the inputs `names`, in that order."""
        if not self.feature_names:
            return _create_zero_network(names)
        rows = [self.feature_names.index(name) for name in names]
        linear, hidden, mean_gradient = self.linear[rows], self.hidden[rows], self.mean_gradient[rows]
        return LogitNetwork(names, linear, hidden, self.bias, self.output, mean_gradient)

    def compute_logits(self, features: FeatureMatrix) -> FloatArray:
        network, values = self.select_features(features.names), features.values
        # Unlike a BLAS product, einsum sums in the same order at any thread count.
        activations = np.maximum(np.einsum("nf,fu->nu", values, network.hidden) + self.bias, 0)
        return np.einsum("nf,f->n", values, network.linear) + np.einsum("nu,u->n", activations, self.output)


class ChoiceDataset(NamedTuple):
    features: FeatureMatrix  # (choice_count, option_count, feature_count)
    offsets: FloatArray  # (choice_count, option_count)
    labels: FloatArray  # (choice_count, option_count), the weight with which each option was chosen


class OptimizerConfig(NamedTuple):
    unit_count: int
    max_steps: int
    linear_l2: float  # divided by the sum of the labels, so more data means less regularization
    hidden_l2: float


def sample_negatives(
    proposal: FloatArray, labels: FloatArray, option_count: int, rng: np.random.Generator
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Priority-sample options for each row. Return their indices, log-Q offset corrections and reweighted labels.

    Inverse inclusion probabilities keep the likelihood's sums unbiased. `proposal` is 0 for an unavailable option.
    """
    padding = ((0, 0), (0, max(0, option_count + 1 - proposal.shape[1])))
    proposal, labels = np.pad(proposal, padding), np.pad(labels, padding)
    weights = _normalize_rows(proposal) + _normalize_rows(labels)
    priorities = weights / (1 - rng.random(weights.shape, np.float32))
    order = np.argpartition(-priorities, option_count, axis=1)
    indices, threshold = order[:, :option_count], np.take_along_axis(priorities, order[:, [option_count]], axis=1)
    weights = np.take_along_axis(weights, indices, axis=1)
    importance = np.maximum(threshold / np.maximum(weights, 1e-30), 1)
    corrections = np.where(weights > 0, np.log(importance), _MASKED_OFFSET)
    return np.where(weights > 0, indices, 0), corrections, np.take_along_axis(labels, indices, axis=1) * importance


def fit_logit(datasets: Sequence[ChoiceDataset], config: OptimizerConfig) -> LogitNetwork:
    """Maximize the L2-penalized likelihood with Adam. The caller limits BLAS to one thread."""
    if not sum(dataset.labels.sum() for dataset in datasets):
        return _create_zero_network(())
    rng, names = np.random.default_rng(0), datasets[0].features.names
    features = np.concatenate([dataset.features.values for dataset in datasets], dtype=np.float32)
    offsets = np.concatenate([dataset.offsets for dataset in datasets], dtype=np.float32)
    labels = np.concatenate([dataset.labels for dataset in datasets], dtype=np.float32)
    stride = 1 + len(features) // 2000
    unmasked = features[::stride][offsets[::stride] > _MASKED_OFFSET / 2].astype(np.float64)
    center, deviation = unmasked.mean(axis=0), unmasked.std(axis=0)
    # Standardization gives a constant feature no weight, and amplifies a nearly constant one at most 4 times.
    scale = np.where(deviation > 1e-4, 1 / np.maximum(deviation, 0.25), 0)
    features -= center.astype(np.float32)
    features *= scale.astype(np.float32)

    weights = np.zeros(len(names) + (len(names) + 2) * config.unit_count, np.float32)
    layer = weights[len(names) :].reshape(len(names) + 2, -1)
    network = LogitNetwork(names, weights[: len(names)], layer[:-2], layer[-2], layer[-1], weights[:0])  # views
    network.hidden[:] = rng.normal(0, len(names) ** -0.5, network.hidden.shape)
    penalty = np.where(np.arange(len(weights)) < len(names), config.linear_l2, config.hidden_l2) / labels.sum()
    batch_size = min(len(features), _OPTIONS_PER_BATCH // features.shape[1])
    step_count = min(config.max_steps, 100 + 30 * len(features) // batch_size)
    batch_weight = batch_size * labels.sum() / len(labels)
    momentum, variance = np.zeros(len(weights)), np.zeros(len(weights))
    for step in range(1, step_count + 1):
        rows = rng.choice(len(features), batch_size, replace=False)
        gradient = compute_gradient(network, features[rows], offsets[rows], labels[rows]) / batch_weight
        gradient = gradient + penalty * weights
        momentum += 0.1 * (gradient - momentum)
        variance += 0.01 * (gradient**2 - variance)
        rate = _LEARNING_RATE * (1 - step / step_count) * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        weights -= rate * momentum / (np.sqrt(variance) + 1e-8)

    linear, hidden = network.linear * scale, network.hidden * scale[:, None]  # for unstandardized features
    active_share = (features[labels > 0] @ network.hidden + network.bias > 0).mean(axis=0)
    mean_gradient = linear + hidden @ (network.output * active_share)
    arrays = linear, hidden, network.bias - center @ hidden, network.output, mean_gradient
    return LogitNetwork(names, *(array.astype(np.float32) for array in arrays))


def compute_gradient(network: LogitNetwork, values: FloatArray, offsets: FloatArray, labels: FloatArray) -> FloatArray:
    """Return the gradient of the negative log-likelihood: `linear`, `hidden`, `bias` and `output`, concatenated."""
    inputs = values.reshape(-1, values.shape[2])
    activations = np.maximum(inputs @ network.hidden + network.bias, 0)
    logits = offsets + (inputs @ network.linear + activations @ network.output).reshape(offsets.shape)
    error = (compute_softmax(logits) * labels.sum(axis=1, keepdims=True) - labels).ravel()
    hidden = (inputs.T @ ((activations > 0) * error[:, None])) * network.output
    bias = (error @ (activations > 0).astype(np.float32)) * network.output
    return np.concatenate([error @ inputs, hidden.ravel(), bias, error @ activations])


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Normalize over the last axis, with logits clipped at 30 below their maximum."""
    return _normalize_rows(np.exp(np.maximum(logits - logits.max(axis=-1, keepdims=True, initial=-np.inf), -30)))


def _normalize_rows(values: FloatArray) -> FloatArray:
    return values / np.maximum(values.sum(axis=-1, keepdims=True), 1e-30)


def _create_zero_network(names: tuple[str, ...]) -> LogitNetwork:
    shapes = len(names), (len(names), 0), 0, 0, len(names)
    return LogitNetwork(names, *(np.zeros(shape, np.float32) for shape in shapes))
