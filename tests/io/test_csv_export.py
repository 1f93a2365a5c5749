import csv
import io

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from spkcore.io.csv_export import format_csv


@given(st.lists(st.tuples(st.text('a ,"\n\ré', max_size=4), st.floats(allow_nan=False)), max_size=4))
def test_format_csv_round_trips_through_the_csv_module(rows):
    rows = [("x" + text, value) for text, value in rows]
    frame = pd.DataFrame(rows, columns=["a,b", "value"]).assign(none=np.nan, mixed=None)
    header, *parsed_rows = csv.reader(io.StringIO(format_csv(frame), newline=""))
    assert header == ["a,b", "value", "none", "mixed"]
    actual = [(text, float(value), *empty_cells) for text, value, *empty_cells in parsed_rows]
    assert actual == [(text, value, "", "") for text, value in rows]


def test_format_csv_escapes_formulas():
    frame = pd.DataFrame({"=a": ["=1+1", "@x", "+1", "ok"], "b": pd.Categorical(["-x"] * 4), "c": -1.5})
    rows = list(csv.reader(io.StringIO(format_csv(frame))))
    assert [row[0] for row in rows] == ["'=a", "'=1+1", "'@x", "'+1", "ok"]
    assert rows[1][1:] == ["'-x", "-1.5"]
    assert frame.iloc[0, 0] == "=1+1"


def test_format_csv_does_not_quote_plain_tables():
    frame = pd.DataFrame({"id": ["a b", ""], "count": [1, -2], "flag": [True, False], "mixed": [-1, "x"]})
    assert format_csv(frame) == "id,count,flag,mixed\r\na b,1,True,-1\r\n,-2,False,x\r\n"
    assert format_csv(frame[:0]) == "id,count,flag,mixed\r\n"
