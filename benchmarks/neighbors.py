"""The exact neighbor search, preparation included, against faiss's IndexFlatIP and scikit-learn's brute force.

Every search starts from the same sparse counts of all users' apps. The queries are a random sample of those users.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks.harness import (
    PRESET_NAMES,
    find_real_data,
    get_benchmark_directory,
    measure_call,
    prepare_sample,
    print_table,
)

K = 100
MIN_SIMILARITY = 0.1
DEFAULT_CASES = (("paper", 3_597), ("paper", 100_000), ("sparse", 3_597), ("globo", 3_597))


def search_with_ntl(queries, profiles):
    from ntl_tasks.neighbors.search import NeighborIndex, find_nearest_neighbors

    return find_nearest_neighbors(queries, NeighborIndex.from_matrix(profiles), K, MIN_SIMILARITY)


def search_with_faiss(queries, profiles):
    import faiss

    queries, profiles = queries.toarray(), profiles.toarray()
    faiss.normalize_L2(queries)
    faiss.normalize_L2(profiles)
    index = faiss.IndexFlatIP(profiles.shape[1])
    index.add(profiles)
    return index.search(queries, K)[0]


def search_with_scikit_learn(queries, profiles):
    """Search unit vectors, where Euclidean distance gives the cosine's order and has the much faster kernel."""
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    index = NearestNeighbors(n_neighbors=K, algorithm="brute", n_jobs=-1).fit(normalize(profiles).toarray())
    return 1 - index.kneighbors(normalize(queries).toarray())[0] ** 2 / 2


def write_profiles(settings, path):
    import pandas as pd

    from ntl_tasks.config.settings import PAPER_IGNORED_GENRES

    files = sorted((settings.parent / "installs").iterdir())
    installs = pd.concat(pd.read_csv(file, usecols=["user_id", "app_id", "genre"], engine="pyarrow") for file in files)
    installs = installs[~installs.genre.astype(str).str.lower().isin(PAPER_IGNORED_GENRES)].drop_duplicates()
    coordinates = tuple(pd.factorize(installs[column])[0].astype(np.int32) for column in ("user_id", "genre"))
    profiles = scipy.sparse.csr_array((np.ones(len(installs), np.float32), coordinates))
    scipy.sparse.save_npz(path, profiles[np.random.default_rng(0).permutation(profiles.shape[0])], compressed=False)
    return profiles.shape


def prepare_search(search, path, query_count):
    profiles = scipy.sparse.load_npz(path)
    search(profiles[:K], profiles[:K])  # imports and compilation are not what is measured
    return search, profiles[:query_count], profiles


def run_search(search, queries, profiles):
    return search(queries, profiles)


def has_equal_cosines(result, peer_cosines):
    """Return whether each query has the same cosines. The neighbors differ, since the peers break ties arbitrarily."""
    padded = np.zeros(peer_cosines.shape)
    padded[np.arange(K) < np.diff(result.indptr)[:, np.newaxis]] = result.data
    # ntl omits cosines under the threshold, so both sides are clipped to it.
    return np.allclose(
        np.sort(padded).clip(MIN_SIMILARITY), np.sort(peer_cosines).clip(MIN_SIMILARITY), rtol=0, atol=1e-5
    )


def compare_searches(name, settings, query_count, peers):
    with tempfile.TemporaryDirectory(dir=get_benchmark_directory()) as directory:
        path = Path(directory) / "profiles.npz"
        users, genres = measure_call(write_profiles, settings, path).result
        repeats = 3 if query_count * users * genres < 2e11 else 1
        measurements = {
            library: measure_call(run_search, search, path, query_count, setup=prepare_search, repeats=repeats)
            for library, search in {"ntl": search_with_ntl, **peers}.items()
        }
    ntl = measurements["ntl"]
    print_table(
        f"Neighbors on {name}: {ntl.result.shape[0]:,} queries, {users:,} profiles, {genres} genres",
        ["library", "seconds", "× ntl's time", "peak MB"],
        [[library, run.seconds, run.seconds / ntl.seconds, run.peak_mb] for library, run in measurements.items()],
    )
    for peer in peers:
        if not has_equal_cosines(ntl.result, measurements[peer].result):
            raise SystemExit(f"The cosines differ from {peer}'s.")
    print("\nThe cosines agree.")


def main():
    peers = {"faiss": search_with_faiss, "scikit-learn": search_with_scikit_learn}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=[*PRESET_NAMES, "globo"], help="one case, in place of the usual four")
    parser.add_argument("--queries", type=int, default=3_597, help="with --shape")
    parser.add_argument("--times", type=float, default=1, help="scales the sample")
    parser.add_argument("--peers", nargs="+", choices=peers, default=list(peers))
    options = parser.parse_args()
    for shape, query_count in [(options.shape, options.queries)] if options.shape else DEFAULT_CASES:
        if settings := find_real_data(shape) if shape == "globo" else prepare_sample(shape, options.times):
            compare_searches(shape, settings, query_count, {peer: peers[peer] for peer in options.peers})
        else:
            print("\nSkipped Globo: NTL_TEST_DATA is not set.")


if __name__ == "__main__":
    main()
