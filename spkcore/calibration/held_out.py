"""Speaker-disjoint folds of the training data. Calibration uses scores of speakers that a back end has not seen."""

import numpy as np
import pandas as pd

from spkcore.corpus.splits import FOLD_COUNT, assign_speaker_folds, summarize_speakers
from spkcore.utils.errors import InputError


def count_speakers_with_targets(labels: pd.DataFrame) -> int:
    """Count the speakers whose recordings can give a target trial."""
    return int(summarize_speakers(labels)["has_target_trials"].sum())


def split_held_out_folds(
    labels: pd.DataFrame, min_speakers_per_fold: int, fold_indices: np.ndarray | None = None
) -> list[np.ndarray]:
    """Return a row mask for each of 2 to `FOLD_COUNT` folds.

    `fold_indices` is an existing assignment of the rows to `FOLD_COUNT` folds, used if there are enough speakers.
    """
    speaker_count = count_speakers_with_targets(labels)
    fold_count = min(FOLD_COUNT, speaker_count // min_speakers_per_fold)
    if fold_count < 2:
        raise InputError(
            f"Holding out training speakers takes at least {2 * min_speakers_per_fold} with repeat recordings, "
            f"and there are {speaker_count}."
        )
    if fold_indices is None or fold_count < FOLD_COUNT:
        fold_indices = assign_speaker_folds(labels, fold_count)
    return [fold_indices == fold for fold in range(fold_count)]
