"""The list rules: one article per near-duplicate cluster, and a cap per category. Imports nothing heavy.

`ranker.rank_candidates` fuses them into its top-k scan, and a property test asserts that the two agree.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence


def compute_category_cap(list_length: int, category_share: float) -> int:
    """Return the slots that one category may fill. The epsilon, as in `ntl.recommend`, makes 100 × 0.29 give 29."""
    return max(1, int(list_length * category_share + 1e-9))


def apply_list_rules(
    clusters: Sequence[Hashable],
    categories: Sequence[Hashable],
    excluded_clusters: Iterable[Hashable],
    k: int,
    category_share: float,
) -> list[int]:
    """Return the indices of up to `k` entries, given best first. The cap is lifted if only full categories remain."""
    indices: list[int] = []
    excluded, category_counts = set(excluded_clusters), Counter[Hashable]()
    for cap in (compute_category_cap(k, category_share), k):
        for index, (cluster, category) in enumerate(zip(clusters, categories, strict=True)):
            if len(indices) < k and cluster not in excluded and category_counts[category] < cap:
                indices.append(index)
                excluded.add(cluster)
                category_counts[category] += 1
    return indices
