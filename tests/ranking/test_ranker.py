from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ntl_tasks.common.hashing import mix_hash
from ntl_tasks.ranking.ranker import Scores, build_candidate_index, rank_candidates


def rank_by_full_sort(scores, keys, category, cluster, seen, stages):
    order = sorted(range(len(scores)), key=lambda candidate: (-scores[candidate], keys[candidate]))
    ranked = []
    for length, cap in stages:
        while len(ranked) < length:
            excluded_clusters = {cluster[candidate] for candidate in [*seen, *ranked]}
            category_counts = Counter(category[candidate] for candidate in ranked)
            allowed = [candidate for candidate in order if cluster[candidate] not in excluded_clusters]
            if not allowed:
                return ranked
            ranked.append(
                next((candidate for candidate in allowed if category_counts[category[candidate]] < cap), allowed[0])
            )
    return ranked


@settings(max_examples=400)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([1, 5, 30, 200]),
    group_count=st.sampled_from([1, 3, 200]),
    popularity_levels=st.sampled_from([1, 3, 1000]),
    extra_share=st.sampled_from([0.1, 0.9]),
    only_extras=st.booleans(),
    stages=st.sampled_from([[(1, 1)], [(15, 15)], [(4, 2), (8, 4)], [(15, 7), (30, 15)]]),
)
def test_ranked_lists_equal_a_full_sort_followed_by_the_list_rules(
    seed, count, group_count, popularity_levels, extra_share, only_extras, stages
):
    rng, user_count = np.random.default_rng(seed), 4
    group = rng.integers(0, group_count, count, np.int32)
    category = group % 3 if seed % 2 else rng.integers(0, 3, count, np.int32)
    popularity = rng.integers(0, popularity_levels, count) + float(popularity_levels == 1)
    affinity = rng.integers(-2 if popularity_levels == 1 else 0, 3, (user_count, group_count)) * float(not only_extras)
    extra = rng.integers(-3, 4 + popularity_levels, (user_count, count)) * (
        rng.random((user_count, count)) < extra_share
    )
    cluster = np.where(rng.random(count) < 0.1, 0, np.arange(count)).astype(np.int32)
    seen = rng.random((user_count, count)) < 0.1
    hashes, seeds = (rng.integers(0, 2**64, size, np.uint64) for size in (count, user_count))

    index = build_candidate_index(group, popularity, hashes, category, cluster)
    ranked, scores = rank_candidates(
        index, Scores(affinity, csr_array(extra)), np.arange(user_count, dtype=np.int32), seeds, csr_array(seen), stages
    )

    for user in range(user_count):
        expected_scores = affinity[user, group] * popularity + extra[user]
        keys = [mix_hash(seeds[user] ^ article_hash) for article_hash in hashes]
        expected = rank_by_full_sort(expected_scores, keys, category, cluster, np.flatnonzero(seen[user]), stages)
        assert ranked[user].tolist() == expected + [-1] * (stages[-1][0] - len(expected))
        assert scores[user, : len(expected)].tolist() == expected_scores[expected].tolist()
