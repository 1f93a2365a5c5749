"""Several systems' score files for one key."""

import operator
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from spkcore.io.trial_matching import join_scores_to_key
from spkcore.io.trials import read_scores, read_trials
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import map_in_threads


def name_score_files(paths: Iterable[str | Path]) -> dict[str, Path]:
    """Name each distinct file by its base name, with as many parent directories as make all the names differ."""
    distinct_paths = list(dict.fromkeys(map(Path, paths)))
    if not distinct_paths:
        raise InputError("At least one score file is needed.")
    part_count = 1
    while len({path.parts[-part_count:] for path in distinct_paths}) < len(distinct_paths):
        part_count += 1
    return {Path(*path.parts[-part_count:]).as_posix(): path for path in distinct_paths}


def read_key_and_scores(
    key_path: Path, score_paths: Iterable[str | Path]
) -> tuple[pd.DataFrame, dict[str, np.ndarray], list[Notice]]:
    """Return the key, each file's scores in the key's order, and notes. A trial without a score is an error."""
    paths = name_score_files(score_paths)
    readers = [partial(read_trials, key_path, "target"), *(partial(read_scores, path) for path in paths.values())]
    tables = map_in_threads(operator.call, readers)  # Arrow parses without the global interpreter lock.
    key = next(tables)
    scores = {}
    notes: list[Notice] = []
    for name, table in zip(paths, tables, strict=True):
        keyed_scores = join_scores_to_key(table, key, name, key_path.name)
        scores[name] = keyed_scores.scores
        notes += keyed_scores.notes
    if key["target"].nunique() < 2:
        raise InputError(f"{key_path.name} needs both target and non-target trials, and has one kind.")
    return key, scores, list(dict.fromkeys(notes))
