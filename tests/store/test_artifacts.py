import gc
import io
import re
import weakref
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.data.event_index import LastReads
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.context import RunIdentity
from ntl_tasks.store import npz
from ntl_tasks.store.artifacts import ArtifactStore
from ntl_tasks.store.monitoring.activity import FutureReads
from ntl_tasks.store.npz import read_npz, write_npz


@pytest.fixture(params=["directory", "fsspec"])
def artifacts(request, tmp_path):
    return ArtifactStore(str(tmp_path / "artifacts") if request.param == "directory" else f"memory://{tmp_path.name}")


def test_load_returns_the_saved_value(artifacts):
    artifacts.save(
        "e.x", {"a": np.eye(2), "b": (csr_array(np.eye(2)), to_string_array(["é", None, ""])[1:], np.float32(1), None)}
    )
    loaded = artifacts.load("e.x")
    assert loaded["a"].tolist() == loaded["b"][0].toarray().tolist() == [[1, 0], [0, 1]]
    assert (loaded["b"][1].to_pylist(), *loaded["b"][2:]) == ([None, ""], 1, None)
    assert artifacts.load("e.missing") is None


def test_pruning_keeps_only_recent_artifacts_of_the_epoch(artifacts):
    artifacts.save("old.x", 1)
    artifacts.save("new.x", 1)
    artifacts.prune(datetime.now(UTC) - timedelta(days=1), keep_epoch="new")
    assert artifacts.list_keys() == ["new.x"]
    artifacts.prune(datetime.now(UTC) + timedelta(days=1), keep_epoch="new")
    assert artifacts.list_keys() == []


@pytest.mark.parametrize("length", [0, 3, 500, -1])
def test_a_truncated_artifact_loads_as_missing(tmp_path, length):
    ArtifactStore(str(tmp_path)).save("e.x", np.arange(1000))
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:length])
    assert ArtifactStore(str(tmp_path)).load("e.x") is None


def test_clear_keeps_unrelated_files(tmp_path):
    (tmp_path / "unrelated.npz").write_text("unrelated")
    ArtifactStore(str(tmp_path)).save("e.x", 1)
    ArtifactStore(str(tmp_path)).clear()
    assert [file.name for file in tmp_path.iterdir()] == ["unrelated.npz"]


def test_a_dataclass_outside_the_allowed_packages_is_not_constructed(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(npz, "_RECORD_PACKAGES", ("ntl_tasks.",))
        ArtifactStore(str(tmp_path)).save("e.x", RunIdentity())
    assert ArtifactStore(str(tmp_path)).load("e.x") is None


@pytest.mark.parametrize("value", [np.array([object()]), [1], {1: 2}, RunIdentity(), len, FutureReads(1, None)])
def test_a_value_that_needs_pickle_is_rejected_with_its_path(artifacts, value):
    with pytest.raises(NtlError, match=re.escape("['my.models:Newest']['x'] is a") + ".*without pickle"):
        artifacts.save("e.x", {"my.models:Newest": {"x": value}})
    assert artifacts.list_keys() == []


def test_a_named_tuple_of_ntl_keeps_its_type(artifacts):
    artifacts.save("e.x", LastReads(np.arange(2), np.arange(3)))
    assert artifacts.load("e.x").by_article.tolist() == [0, 1, 2]


def test_a_shared_array_is_stored_and_loaded_once():
    array, file = np.arange(100_000), io.BytesIO()
    write_npz({"my.models:Newest": {"weights": array}, "matrices": (array,)}, file)
    assert len(file.getvalue()) < 1.1 * array.nbytes
    loaded = read_npz(io.BytesIO(file.getvalue()))
    assert loaded["my.models:Newest"]["weights"] is loaded["matrices"][0]
    assert np.array_equal(loaded["matrices"][0], array)


def test_get_or_build_builds_only_a_missing_artifact(artifacts):
    assert [artifacts.get_or_build("e.x", lambda value=value: value) for value in (1, 2)] == [1, 1]


def test_a_saved_array_is_freed_without_the_cycle_collector():
    array = np.arange(1000)
    reference = weakref.ref(array)
    gc.disable()
    try:
        write_npz({"a": (array,)}, io.BytesIO())
        del array
        assert reference() is None
    finally:
        gc.enable()
