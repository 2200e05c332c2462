"""The peers of benchmarks.warm_models, each called in its fastest known way.

For lists they also get the prefilter that ntl uses: columns are normalized first, and then only
the readers of a candidate are kept.
"""

from functools import partial

import numpy as np
import scipy.sparse


def _normalize_and_prefilter(reads, candidates):
    reads = scipy.sparse.csr_matrix(reads)
    norms = np.sqrt(np.bincount(reads.indices, minlength=reads.shape[1]), dtype=np.float32)
    filtered = reads[np.flatnonzero(reads[:, candidates].getnnz(axis=1))]
    filtered.data = filtered.data / norms[filtered.indices]
    return filtered


def recommend_with_similaripy(reads, history, candidates, neighbor_count, k):
    """With the library's own options for candidates, and no prefilter."""
    import similaripy

    history, options = scipy.sparse.csr_matrix(history), {"verbose": False, "format_output": "csr"}
    by_article = scipy.sparse.csr_matrix(reads.T)[: reads.indices.max() + 1]  # it fails on empty last rows
    targets = candidates[candidates < by_article.shape[0]].tolist()
    similarities = similaripy.cosine(by_article, k=neighbor_count, target_cols=targets, **options)
    similarities.resize(reads.shape[1], reads.shape[1])
    scores = similaripy.dot_product(history, similarities, k=k, filter_cols=history, **options)
    ranked, best_scores = _sort_top_k(scores, k)
    candidate_indices = np.full(reads.shape[1] + 1, -1, np.int32)
    candidate_indices[candidates] = np.arange(len(candidates))
    return candidate_indices[ranked], best_scores


def recommend_with_prefiltered_similaripy(reads, history, candidates, neighbor_count, k):
    import similaripy

    normalized, history = _normalize_and_prefilter(reads, candidates), scipy.sparse.csr_matrix(history)
    count, multiply_top_k = len(candidates), partial(similaripy.dot_product, verbose=False, format_output="csr")
    diagonal = scipy.sparse.csr_matrix((np.ones(count), (candidates, np.arange(count))), shape=(reads.shape[1], count))
    by_article = normalized.T.tocsr()
    similarities = multiply_top_k(by_article, normalized[:, candidates], k=neighbor_count, filter_cols=diagonal)
    return _sort_top_k(multiply_top_k(history, similarities, k=k, filter_cols=history[:, candidates]), k)


def _sort_top_k(scores, k):
    is_filled = np.arange(k) < np.diff(scores.indptr)[:, None]
    ranked, values = np.full(is_filled.shape, -1, np.int32), np.zeros(is_filled.shape, np.float32)
    ranked[is_filled], values[is_filled] = scores.indices, scores.data
    return np.take_along_axis(ranked, np.argsort(-values, axis=1), axis=1), values.max(axis=1)


def recommend_with_prefiltered_implicit(reads, history, candidates, neighbor_count, k):
    """Its neighbors are among all articles. `recommend(items=...)` sorts all of them, so its scorer is called."""
    from implicit.nearest_neighbours import ItemItemRecommender, NearestNeighboursScorer

    model = ItemItemRecommender(K=neighbor_count + 1)  # an article is its own nearest neighbor
    model.fit(_normalize_and_prefilter(reads, candidates).astype(np.float64), show_progress=False)
    candidate_indices = np.full(reads.shape[1], -1, np.int32)
    candidate_indices[candidates] = np.arange(len(candidates))
    model.similarity.data *= candidate_indices[model.similarity.indices] >= 0
    model.similarity.eliminate_zeros()
    scorer, weights = NearestNeighboursScorer(model.similarity), history.data.astype(np.float64)
    ranked, best_scores = np.full((history.shape[0], k), -1, np.int32), np.zeros(history.shape[0])
    for user in range(history.shape[0]):
        articles, scores = scorer.recommend(history.indptr[user : user + 2], history.indices, weights, K=k)
        if len(articles):
            ranked[user, : len(articles)] = np.where(scores > 0, candidate_indices[articles], -1)
            best_scores[user] = scores[0]
    return ranked, best_scores


def _create_surprise_predictor(algorithm, similarity, train, test, model, settings):
    import pandas as pd
    import surprise

    train, test = train.tocoo(), test.tocoo()
    table = pd.DataFrame({"user": train.row, "article": train.col, "rating": train.data})
    reader = surprise.Reader(rating_scale=(train.data.min(), train.data.max()))
    trainset = surprise.Dataset.load_from_df(table, reader).build_full_trainset()
    pairs = list(zip(test.row.tolist(), test.col.tolist(), strict=True))
    options = {"name": similarity, "user_based": model == "user_knn"}

    def predict_ratings():
        knn = getattr(surprise, algorithm)(k=settings.knn.neighbors, sim_options=options, verbose=False).fit(trainset)
        return [knn.predict(*pair).est for pair in pairs]

    return predict_ratings


SURPRISE_PREDICTORS = {
    "Surprise KNNWithMeans, msd": partial(_create_surprise_predictor, "KNNWithMeans", "msd"),
    "Surprise KNNBaseline, pearson_baseline": partial(_create_surprise_predictor, "KNNBaseline", "pearson_baseline"),
}
