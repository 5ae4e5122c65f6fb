"""A file that lacks a column or a nested field is read with nulls in their place."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from research import ResearchError, Results

OLD = pa.table({"run_id": ["r"], "name": ["a"], "parts": [[{"x": 1.5}]]})
PART = pa.struct([("y", pa.string()), ("x", pa.float64())])
KEYS = [("run_id", pa.string()), ("name", pa.string())]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "_runs/r").mkdir(parents=True)
    pq.write_table(OLD, tmp_path / "_runs/r/things.parquet")
    return lambda fields, columns=None: Results(tmp_path).table(["r"], "things", pa.schema(fields), columns)


def test_what_was_added_is_null(read):
    fields = [*KEYS, ("new", pa.int64()), ("parts", pa.list_(PART))]
    assert read(fields).to_pylist() == [
        {"run_id": "r", "name": "a", "new": None, "parts": [{"y": None, "x": 1.5}]}
    ]
    assert read(fields, ["new"]).to_pylist() == [{"new": None}]


def test_another_type_is_damage(read):
    with pytest.raises(ResearchError, match="its columns are not those"):
        read([*KEYS, ("parts", pa.list_(pa.struct([("x", pa.string())])))])
