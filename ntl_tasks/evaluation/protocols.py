"""Runs models through one day of the `paper` protocol or of the `replay` protocol, an hourly backtest."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from scipy.sparse import csr_array

from ntl_tasks.common.parallel import limit_blas_threads
from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP, get_day_end, get_day_start
from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import EventIndex
from ntl_tasks.data.splits import EvaluationSplit, build_paper_split, build_replay_split
from ntl_tasks.evaluation.scoring import EvaluatedLists, generate_evaluation_lists, select_segment_rows
from ntl_tasks.models.ntl import find_neighborhoods
from ntl_tasks.models.registry import get_model_class
from ntl_tasks.models.trainer import TrainedModels, train_models

type SegmentsByModel = Mapping[str, tuple[str, ...]]
type _Inputs = tuple[EvaluationSplit, TrainedModels, csr_array | None]  # with the neighbors of the split's users


def run_paper_protocol(
    events: EventIndex, day: date, trained: TrainedModels, models: SegmentsByModel, settings: Settings
) -> Iterator[EvaluatedLists]:
    split = build_paper_split(events, day, settings, trained.matrices.vocabulary)
    yield from _generate_lists("paper", _add_neighbors(split, trained, models, settings), models, settings)


def run_replay_protocol(
    events: EventIndex, day: date, trained: TrainedModels, models: SegmentsByModel, settings: Settings, lag_us: int = 0
) -> Iterator[EvaluatedLists]:
    """Models see each read `lag_us` after its timestamp. The next hour's inputs are prefetched in a thread."""
    midnight = get_day_start(day, settings.timezone)

    def prepare_hour(as_of: int) -> _Inputs:
        current = trained
        if as_of - lag_us < midnight:  # some of the reads in `trained` have not arrived yet
            current = train_models(events.select_window(MIN_TIMESTAMP, as_of - lag_us), midnight, models, settings)
        split = build_replay_split(events, as_of, settings, current.matrices.vocabulary, lag_us)
        return _add_neighbors(split, current, models, settings)

    hours = range(midnight, get_day_end(day, settings.timezone) - HOUR_US + 1, HOUR_US)
    with limit_blas_threads(), ThreadPoolExecutor(1) as executor:
        for inputs in executor.map(prepare_hour, hours, buffersize=1):
            yield from _generate_lists("replay", inputs, models, settings)


def _add_neighbors(
    split: EvaluationSplit, trained: TrainedModels, models: SegmentsByModel, settings: Settings
) -> _Inputs:
    is_needed = any("neighbors" in get_model_class(model).inputs for model in models)
    return split, trained, find_neighborhoods(trained, split.snapshot, split.users, settings) if is_needed else None


def _generate_lists(
    protocol: str, inputs: _Inputs, models: SegmentsByModel, settings: Settings
) -> Iterator[EvaluatedLists]:
    split, trained, all_neighbors = inputs
    for model, segments in models.items():
        if len(rows := select_segment_rows(split, segments)):
            neighbors = None if all_neighbors is None else all_neighbors[rows]
            lists = generate_evaluation_lists(model, trained, split.snapshot, split.users[rows], settings, neighbors)
            yield EvaluatedLists(protocol, model, split, rows, lists.candidates, lists.scores)
