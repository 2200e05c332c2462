"""The binary COPY encoder, against PostgreSQL's decoder."""

import io

import numpy as np
import pyarrow as pa
import pytest

from ntl_tasks.store.db.copy import encode_copy
from ntl_tasks.store.db.engine import Database


@pytest.mark.parametrize(
    ("sql_type", "arrow_type", "values"),
    [
        ("integer", pa.int32(), [-(2**31), None, 7]),
        ("bigint", pa.int64(), [2**62 + 1, None, -1]),
        ("boolean", pa.bool_(), [True, None, False]),
        ("text", pa.string(), ["名前\t\\", None, ""]),
        ("integer[]", pa.large_list(pa.int32()), [[1, -2], None, []]),
        ("real[]", pa.large_list(pa.float32()), [[], None, [0.5, -np.inf]]),
    ],
)
@pytest.mark.parametrize("start", [0, 1, 3])
def test_encoded_column_slice_round_trips(server_url, sql_type, arrow_type, values, start):
    stream = encode_copy([np.arange(start, 3, dtype=np.int32), pa.array(values, arrow_type)[start:]])
    with Database(server_url).transaction() as transaction:
        transaction.cursor.execute(f"CREATE TEMPORARY TABLE copied (id integer, value {sql_type}) ON COMMIT DROP")
        transaction.cursor.copy_expert("COPY copied FROM STDIN (FORMAT binary)", io.BytesIO(stream))
        transaction.cursor.execute("SELECT value FROM copied ORDER BY id")
        assert [row.value for row in transaction.cursor.fetchall()] == values[start:]
