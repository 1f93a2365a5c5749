"""The file beside an output of `spkcore embed` that lists the recordings without a vector."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from spkcore.io.csv_export import write_csv
from spkcore.io.tables import read_table
from spkcore.storage.atomic import is_stream
from spkcore.storage.file_kinds import SKIPPED_LIST
from spkcore.storage.outputs import check_output, list_sidecar_paths


def _get_list_path(vectors_path: Path) -> Path:
    return list_sidecar_paths(vectors_path, ".skipped.tsv")[-1]


def check_skipped_list_output(vectors_path: Path) -> None:
    """Raise InputError unless `write_skipped_ids` may write beside `vectors_path`."""
    if not is_stream(vectors_path):
        check_output(_get_list_path(vectors_path), SKIPPED_LIST)


def write_skipped_ids(vectors_path: Path, ids: Sequence[str]) -> None:
    """Write NAME.skipped.tsv beside the vectors NAME. Without `ids`, remove the list of an earlier run."""
    check_skipped_list_output(vectors_path)
    if not ids:
        _get_list_path(vectors_path).unlink(missing_ok=True)
    elif not is_stream(vectors_path):
        write_csv(_get_list_path(vectors_path), pd.DataFrame({"skipped_id": ids, "status": "unusable"}), SKIPPED_LIST)


def read_skipped_ids(vectors_path: Path) -> list[str]:
    """Read the ids that `write_skipped_ids` wrote beside `vectors_path`, if any."""
    path = _get_list_path(vectors_path)
    return read_table(path).drop_header().parse_strings(0).tolist() if path.is_file() else []
