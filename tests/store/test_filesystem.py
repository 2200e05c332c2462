"""`open_filesystem`, against a directory and an fsspec driver."""

import pytest

from ntl_tasks.store.filesystem import open_filesystem


@pytest.mark.parametrize("template", ["{}", "file://{}", "memory://{}"])
def test_file_round_trips_through_path_or_url(tmp_path, template):
    filesystem, root = open_filesystem(template.format(tmp_path))
    with filesystem.open_output_stream(f"{root}/a") as file:
        file.write(b"content")
    with filesystem.open_input_file(f"{root}/a") as file:
        assert file.read() == b"content"


def test_unknown_scheme_raises_value_error():
    with pytest.raises(ValueError, match="unknown-scheme"):
        open_filesystem("unknown-scheme://a")
