import errno
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.store.artifacts import ArtifactStore


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_names_the_directory_and_leaves_no_temporary_file(tmp_path, monkeypatch):
    artifacts = ArtifactStore(str(tmp_path))
    artifacts.save("epoch.existing", 1)
    (tmp_path / "epoch.killed.1.draft.ntl.npz").write_text("partial")
    monkeypatch.setattr("ntl_tasks.store.artifacts.uuid.uuid4", lambda: SimpleNamespace(hex="2"))
    (tmp_path / "epoch.fit.2.draft.ntl.npz").symlink_to("/dev/full")

    with pytest.raises(NtlError, match=f"{tmp_path}: No space left"):
        artifacts.save("epoch.fit", np.arange(100_000))
    assert [path.name for path in tmp_path.iterdir()] == ["epoch.existing.ntl.npz"]


@pytest.mark.parametrize("error", [OSError(errno.EIO, "I/O error"), KeyboardInterrupt()])
def test_other_write_errors_propagate_and_leave_no_temporary_file(tmp_path, monkeypatch, error):
    def fail_to_write(value, file):
        raise error

    monkeypatch.setattr("ntl_tasks.store.artifacts.write_npz", fail_to_write)
    with pytest.raises(type(error)):
        ArtifactStore(str(tmp_path)).save("epoch.fit", 1)
    assert list(tmp_path.iterdir()) == []
