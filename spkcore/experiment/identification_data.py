"""The speech of a closed-set identification: its enrolment, its tests, and batches of their frames."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.audio.mfcc import compute_mfcc
from spkcore.augmentation.config import AugmentationConfig
from spkcore.experiment.closed_set import select_closed_set_rows
from spkcore.frontend.speech_data import ShardGroup, SpeechData
from spkcore.system.recipes import FISHERVOICE_PAPER_UBM
from spkcore.types.corpus import Corpus
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import map_tasks
from spkcore.utils.progress import ProgressCallback, track_progress

T = TypeVar("T")

SHARDS_PER_TASK = 4
MAX_SPEAKERS = 1500
MAX_RECORDINGS = 50_000


class Batch(NamedTuple):
    """Some rows of the speech data, and the MFCC frames of each."""

    rows: np.ndarray
    recordings: list[np.ndarray]


class HeldOutSplit(NamedTuple):
    """A mask of the enrolment rows on which a setting is selected, and their description."""

    mask: np.ndarray
    description: str


def load_closed_set_speech(corpus: Corpus, progress: ProgressCallback) -> tuple[SpeechData, tuple[Notice, ...]]:
    """Load the enrolment as the train split and the tests as the eval split, with notes on that split."""
    enrollment_rows, test_rows, notes = select_closed_set_rows(corpus.labels)
    splits = ["train"] * len(enrollment_rows) + ["eval"] * len(test_rows)
    labels = corpus.labels.iloc[np.r_[enrollment_rows, test_rows]].assign(split=splits)
    speaker_count = labels["speaker"].nunique()
    if speaker_count > MAX_SPEAKERS or len(labels) > MAX_RECORDINGS:
        raise InputError(
            f"Identification from audio takes {MAX_SPEAKERS:,} speakers and {MAX_RECORDINGS:,} recordings, "
            f"and this corpus has {speaker_count:,} and {len(labels):,}."
        )
    corpus = replace(corpus, labels=labels.reset_index(drop=True))
    fbank_configs = [FISHERVOICE_PAPER_UBM.mfcc_config.fbank_config]
    return SpeechData(corpus, AugmentationConfig(), fbank_configs, 0, progress), notes


def iterate_held_out_splits(enrollment_labels: pd.DataFrame) -> Iterator[HeldOutSplit]:
    """Yield the ways to hold out part of the enrolment, in order of preference: by session, then by recording."""
    labels_by_unit = {"sessions": enrollment_labels, "recordings": enrollment_labels.assign(session="")}
    for unit, labels in labels_by_unit.items():
        if unit == "sessions" and (labels["session"] == "").all():
            continue
        try:
            rows = select_closed_set_rows(labels).test_rows
        except InputError:  # Too few speakers have two of this unit.
            continue
        mask = np.isin(np.arange(len(labels)), rows)
        yield HeldOutSplit(mask, f"{len(rows):,} recordings, the enrolment's last {unit}")


def _process_batch(function: Callable[[Batch], T], shards: ShardGroup, rows: np.ndarray) -> tuple[np.ndarray, T]:
    mfcc_config = FISHERVOICE_PAPER_UBM.mfcc_config
    recordings = [
        compute_mfcc(fbank, mfcc_config)
        for shard, item_mask in shards
        for fbank in shard.load_speech(mfcc_config.fbank_config, item_mask)
    ]
    return rows, function(Batch(rows, recordings))


def map_batches(
    data: SpeechData, row_mask: np.ndarray, function: Callable[[Batch], T], stage: str
) -> Iterator[tuple[np.ndarray, T]]:
    """Apply `function` to batches of the masked rows in workers, and yield each batch's row indices and result."""
    masked_shards = [masked_shard for _, group in data.group_shards(row_mask) for masked_shard in group]
    id_index = pd.Index(data.labels["id"])
    tasks = []
    for start in range(0, len(masked_shards), SHARDS_PER_TASK):
        shards = masked_shards[start : start + SHARDS_PER_TASK]
        ids = pd.concat([shard.get_recording_ids(item_mask) for shard, item_mask in shards])
        tasks.append((function, shards, id_index.get_indexer(ids)))
    return track_progress(map_tasks(_process_batch, tasks), len(tasks), stage, data.progress)
