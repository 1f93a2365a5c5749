"""Formatting of `enrol test score` lines. Arrow's CSV writer takes three times as long, most of it on the numbers."""

from collections.abc import Iterator

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from spkcore.utils.arrays import iterate_blocks

MIN_BLOCK_LINES = 1 << 14


def _format_score_cells(scores: np.ndarray) -> pa.Array:
    """Return the shortest text that parses to each score, with a line break."""
    json_array = orjson.dumps(np.ascontiguousarray(scores, float), option=orjson.OPT_SERIALIZE_NUMPY)
    text = np.frombuffer(bytearray(json_array[1:-1] + b","), np.uint8)
    ends = np.flatnonzero(text == ord(","))
    text[ends] = ord("\n")
    offsets = np.append(0, ends + 1)
    return pa.LargeStringArray.from_buffers(len(scores), pa.py_buffer(offsets), pa.py_buffer(text))


def format_score_lines(enroll_ids: pd.Categorical, test_ids: pd.Categorical, scores: np.ndarray) -> Iterator[pa.Buffer]:
    """Yield UTF-8 text in blocks. The ids must contain no whitespace, and the scores must be finite."""
    ids = enroll_ids.categories.append(test_ids.categories).astype("str")
    id_cells = pa.chunked_array([pa.array(ids + " ")]).combine_chunks()
    for block in iterate_blocks(len(scores), 1, max(MIN_BLOCK_LINES, len(id_cells))):
        cells = pa.concat_arrays([id_cells, _format_score_cells(scores[block])])
        enroll_indices = enroll_ids.codes[block]
        test_indices = len(enroll_ids.categories) + test_ids.codes[block].astype(int)
        cell_indices = np.column_stack([enroll_indices, test_indices, np.arange(len(id_cells), len(cells))])
        _, _, text = cells.take(cell_indices.ravel()).buffers()  # Arrow stores strings end to end.
        yield text
