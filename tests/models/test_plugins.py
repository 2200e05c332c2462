"""Plug-in models: the example of docs/models.md as an external package, and the errors for invalid models."""

import json
import re
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from ntl_tasks.config import Settings
from ntl_tasks.errors import NtlError
from ntl_tasks.evaluation.ratings import run_ratings_protocol
from ntl_tasks.models import Model, ModelState, RatingModel, Reason, Scores
from ntl_tasks.models.registry import get_model_class
from ntl_tasks.synthetic import TINY, write_sample
from tests.support.factories import make_article, make_event_index, recommend_by_user
from tests.support.releases import execute_sql

DOCUMENT = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
NAME, STUB_NAME = "my_package.models:Newest", f"{__name__}:Stub"
DAY = date(2024, 3, 10)


class Stub(Model):
    state, scores, reasons = ModelState(), Scores(np.ones((1, 1))), Reason.NEW.encode_subject()

    def build_state(self, parameters, context):
        return self.state

    def score_users(self, state, users):
        return self.scores

    def explain_scores(self, state, users, scores, candidates):
        return self.reasons


def recommend_with_stub():
    event_index = make_event_index([], [make_article(id, "news") for id in "xyz"], [("a", "g", 1), ("b", "g", 1)])
    return recommend_by_user(event_index, STUB_NAME, ["a", "b"])


def test_documented_plugin_is_fitted_evaluated_and_served(tmp_path, monkeypatch, create_project, ntl):
    source = tmp_path / "packages" / "my_package" / "models.py"
    source.parent.mkdir(parents=True)
    source.with_name("__init__.py").touch()
    source.write_text(re.search(r"```python\n(.*?)```", DOCUMENT, re.DOTALL)[1])
    monkeypatch.setenv("PYTHONPATH", str(source.parents[1]))
    config = write_sample(tmp_path / "project", TINY, last_day=DAY)
    serving = f'[serving]\ncold_model = "{NAME}"\nwarm_model = "{NAME}"\n'
    project = create_project(config.parent, f"{config.read_text()}\n{serving}")
    list_query = "SELECT model, reason, score FROM ntl.recommend('u1') ORDER BY rank"

    ntl(project, "run", "--day", DAY)
    models, reasons, scores = zip(*execute_sql(project, list_query), strict=True)
    assert models == (NAME,) * 15
    assert re.fullmatch("new in .+, a popular section", reasons[0])
    assert scores[0] > scores[-1] > 0
    stored = execute_sql(project, "SELECT DISTINCT protocol, segment FROM ntl.metrics WHERE model = %s", NAME)
    assert set(stored) == {("paper", "cold"), ("replay", "cold"), ("replay", "warm")}
    output = ntl(project, "evaluate", "--model", NAME, "--from", DAY, "--to", DAY, "--json").stdout
    assert {row["model"] for row in json.loads(output)} == {NAME}

    # An edit to `fit` alone changes the scores, so the cached parameters were not reused.
    source.write_text(source.read_text().replace('{"reads": reads}', '{"reads": 2 * reads}'))
    ntl(project, "run", "--day", DAY)
    assert [row[2] for row in execute_sql(project, list_query)] == pytest.approx([2 * score for score in scores])


def test_listing_models_imports_no_numerical_library():
    code = "import sys, ntl_tasks.models.registry; assert not {'numpy', 'numba', 'pyarrow'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("trendin", "Did you mean trending"),
        ("my_package.models.Newest", "A plug-in is package.module:Class"),
        ("missing_package.models:Newest", "No module named 'missing_package'"),
        ("json:Newest", "has no attribute 'Newest'"),
        ("not a path:Newest", "Cannot import model"),
        ("json:JSONDecoder", "not a subclass of ntl_tasks.models.Model"),
        ("json:dumps", "not a subclass of ntl_tasks.models.Model"),
        ("ntl_tasks.models:Model", "does not implement build_state, score_users"),
    ],
)
def test_invalid_model_path_raises_error_that_names_it(name, expected):
    with pytest.raises(NtlError, match=expected) as error:
        get_model_class(name)
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("attribute", "value"), [("inputs", ("reads",)), ("inputs", "history"), ("segments", ("new",))]
)
def test_unknown_input_or_segment_is_rejected(attribute, value, monkeypatch):
    monkeypatch.setattr(Stub, attribute, value)
    with pytest.raises(NtlError, match=f"{STUB_NAME}' has `{attribute}`"):
        get_model_class(STUB_NAME)


@pytest.mark.parametrize(
    ("attribute", "value", "expected"),
    [
        ("state", {}, "type dict for `build_state`, expected ModelState"),
        ("state", ModelState(popularity=np.ones(2)), "shape (2,) for `popularity`, expected (3,)"),
        ("state", ModelState(popularity=[1, 2, 3]), "type list for `popularity`"),
        ("state", ModelState(popularity=np.array([1, np.inf, 1])), "1 non-finite values in `popularity`"),
        ("state", ModelState(popularity=np.array([1, -1, 1])), "negative values in `popularity`"),
        ("state", ModelState(groups=np.zeros(3)), "dtype float64 for `groups`"),
        ("state", ModelState(groups=np.arange(3)), "shape (1, 1) for `affinity`, expected (2, 3) or (1, 3)"),
        ("scores", np.ones((1, 1)), "type ndarray for `score_users`, expected Scores"),
        ("scores", Scores(np.ones(2)), "shape (2,) for `affinity`"),
        ("scores", Scores(np.ones((3, 1))), "shape (3, 1) for `affinity`"),
        ("scores", Scores(np.ones((2, 3))), "shape (2, 3) for `affinity`, expected (2, 1) or (1, 1)"),
        ("scores", Scores(np.full((2, 1), np.nan)), "2 non-finite values in `affinity`"),
        ("scores", Scores(np.ones((1, 1)), csr_array((2, 4))), "shape (2, 4) for `extra`"),
        ("scores", Scores(np.ones((1, 1)), csr_array(np.full((2, 3), np.nan))), "6 non-finite values in `extra`"),
        ("scores", Scores(np.ones((1, 1)), is_scored=np.ones(1, bool)), "shape (1,) for `is_scored`"),
        ("reasons", np.zeros(3, np.int32), "shape (3,) for `explain_scores`"),
        ("reasons", "a text", "for `explain_scores`"),
    ],
)
def test_invalid_model_output_raises_error_that_names_model(attribute, value, expected, monkeypatch):
    monkeypatch.setattr(Stub, attribute, value)
    with pytest.raises(NtlError, match=f"Model '{STUB_NAME}' returned .*{re.escape(expected)}"):
        recommend_with_stub()


def test_affinity_column_per_candidate_gives_personal_lists(monkeypatch):
    monkeypatch.setattr(Stub, "state", ModelState(groups=np.arange(3)))
    monkeypatch.setattr(Stub, "scores", Scores(np.array([[1, 2, 3], [3, 2, 1]])))
    first, second = ([id for id, _ in entries] for entries in recommend_with_stub().values())
    assert first == second[::-1]


class RatingStub(Stub, RatingModel):
    def predict_ratings(self, train, test, articles):
        return np.full(test.nnz, train.data.mean())


def evaluate_ratings(name):
    reads = [(f"u{user}", id, -1, 1 + user % 2) for user in range(5) for id in "xy"]
    event_index = make_event_index(reads, [make_article(id, "news") for id in "xy"])
    return list(run_ratings_protocol(event_index, [name], Settings()))


def test_ratings_protocol_evaluates_plugin_and_validates_its_predictions(monkeypatch):
    name = f"{__name__}:RatingStub"
    assert {(row.model, row.metric) for row in evaluate_ratings(name)} == {(name, "rmse"), (name, "mae")}
    monkeypatch.setattr(RatingStub, "predict_ratings", lambda *_: np.ones(1))
    with pytest.raises(NtlError, match="RatingStub' must return 2 finite values"):
        evaluate_ratings(name)


def test_ratings_protocol_names_required_base_class():
    with pytest.raises(NtlError, match="derives from RatingModel"):
        evaluate_ratings(STUB_NAME)


def test_importing_builtin_models_does_not_import_scikit_learn():
    code = (
        "import sys; from ntl_tasks.models.registry import BUILTIN_MODELS, get_model_class; "
        "list(map(get_model_class, BUILTIN_MODELS)); assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
