"""A corpus prepared for training and embedding: decoded once into shards, with a label row for every utterance."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from spkcore.audio.fbank import FbankConfig
from spkcore.audio.utterance import MIN_SPEECH_SECONDS, check_min_speech_duration
from spkcore.audio.voices import VoiceScorer
from spkcore.augmentation.config import DISTORTION_CHANNEL, AugmentationConfig
from spkcore.corpus.splits import CALIBRATION_FOLD
from spkcore.frontend.base import MIN_TASK_SIZE, Frontend
from spkcore.frontend.cache import DiskCache
from spkcore.frontend.shard import ITEM_COLUMNS, RECORDING_COLUMNS, Shard, SpeechSelection
from spkcore.frontend.shard_planning import build_shard_labels, plan_shards, sample_crops
from spkcore.frontend.speech_report import (
    NoUsableRecordingError,
    SkippedRecording,
    report_duplicates,
    report_skipped,
    report_warnings,
)
from spkcore.storage.archive import compute_digest
from spkcore.types.corpus import Corpus
from spkcore.utils.parallel import ExecutionMode, get_worker_count, map_tasks
from spkcore.utils.progress import ProgressCallback, track_progress

RecordT = TypeVar("RecordT", bound=Struct)
ShardGroup = list[tuple[Shard, np.ndarray]]
"""One task's shards, each with the mask of the items that the task uses."""

DEFAULT_GROUP_ROWS = 4096
INTERNAL_COLUMNS = [
    *("shard_index", "corpus_row", "file_signature", "resample_rate", "is_augmented"),
    *("frames", "fingerprint", "cause", "notice_codes"),
]


class SpeechData:
    """Utterances in shards. `labels` is a label table with one row per utterance, and these further columns:

    fold     the training speaker's fold, for cross-fitting; CALIBRATION_FOLD for `calibration_speakers`; else -1
    speed    1, or the speed of a copy that counts as a new speaker
    excerpt  whether it is a random crop of another row
    speech   the speech duration in seconds
    narrow   whether it is narrowband
    clarity  the standard deviation of the log energies, which noise and reverberation reduce

    A recording that cannot be used has no rows, and is listed in `skipped_recordings`. Of one with several
    voices, only the main voice is used; `voice_scorer` helps to find them. `repeated_ids` lists the recordings whose
    audio equals that of an earlier row.
    """

    def __init__(
        self,
        corpus: Corpus,
        augmentation_config: AugmentationConfig,
        fbank_configs: Sequence[FbankConfig],
        seed: int,
        progress: ProgressCallback,
        min_speech_duration: float = MIN_SPEECH_SECONDS,
        voice_scorer: VoiceScorer | None = None,
        calibration_speakers: Collection[str] = (),
    ) -> None:
        check_min_speech_duration(min_speech_duration)
        selection = SpeechSelection(min_speech_duration, voice_scorer)
        self.seed = seed
        self.progress = progress
        self.cache = DiskCache.from_workspace()
        plans = list(plan_shards(corpus.labels, augmentation_config, seed, calibration_speakers))
        shards = [
            Shard(plan.labels[RECORDING_COLUMNS], plan.augmentations, tuple(fbank_configs), self.cache)
            for plan in plans
        ]
        results = map_tasks(_load_shard_metadata, [(shard, selection) for shard in shards])
        shard_metadata = track_progress(results, len(shards), "Reading speech", progress)
        shard_tables = [
            build_shard_labels(plan, metadata_tables).assign(shard_index=shard_index)
            for shard_index, (metadata_tables, plan) in enumerate(zip(shard_metadata, plans, strict=True))
        ]
        table = pd.concat(shard_tables)
        table = table.sort_values(["augmentation_index", "corpus_row"], kind="stable", ignore_index=True)

        # An unusable copy is dropped alone. An unusable original is dropped with all its copies, and is reported.
        is_usable = table["cause"] == ""
        skipped = table[~is_usable & (table["augmentation_index"] == 0)]
        self.skipped_recordings = tuple(map(SkippedRecording, skipped["id"], skipped["path"], skipped["cause"]))
        table = table[is_usable & ~table["corpus_row"].isin(skipped["corpus_row"])]
        if table.empty:
            error = NoUsableRecordingError(f"No recording of {corpus.name} can be used: {skipped['cause'].iloc[0]}")
            error.skipped_recordings = self.skipped_recordings
            raise error
        originals = table[table["augmentation_index"] == 0]
        self.notes = (
            *corpus.notes,
            *report_skipped(self.skipped_recordings, len(corpus.labels)),
            *report_warnings(originals, len(corpus.labels)),
            *report_duplicates(originals),
        )
        self.repeated_ids = tuple(originals["id"][originals["fingerprint"].duplicated()])

        if augmentation_config.random_crops:
            table = pd.concat([table, sample_crops(table, seed)])
        table = table.reset_index(drop=True)
        rows_by_shard = table.groupby("shard_index").indices
        self._shard_rows = list(rows_by_shard.values())
        self._shards = [
            replace(shards[index], items=table.loc[rows, ITEM_COLUMNS], selection=selection)
            for index, rows in rows_by_shard.items()
        ]
        self.labels = table.drop(columns=ITEM_COLUMNS + INTERNAL_COLUMNS)

    @property
    def training_mask(self) -> np.ndarray:
        """A mask of the uncropped utterances that a front end may train on."""
        is_training_copy = (self.labels["split"] == "extra") & (self.labels["channel"] != DISTORTION_CHANNEL)
        is_training = (self.labels["split"] == "train") | is_training_copy
        return (is_training & ~self.labels["excerpt"] & (self.labels["fold"] != CALIBRATION_FOLD)).to_numpy()

    def _shuffle_rows(self, row_mask: np.ndarray) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(np.flatnonzero(row_mask))

    def sample_rows(self, row_mask: np.ndarray, row_count: int) -> np.ndarray:
        """Return a random subset of `row_mask` with at most `row_count` rows."""
        return np.isin(np.arange(len(row_mask)), self._shuffle_rows(row_mask)[:row_count])

    def subsample_rows(self, row_mask: np.ndarray, speech_duration: float) -> np.ndarray:
        """Return a random subset of `row_mask` with about `speech_duration` seconds of speech."""
        cumulative_durations = np.cumsum(self.labels["speech"].to_numpy()[self._shuffle_rows(row_mask)])
        return self.sample_rows(row_mask, int(np.searchsorted(cumulative_durations, speech_duration)) + 1)

    def group_shards(
        self, row_mask: np.ndarray, rows_per_group: float = DEFAULT_GROUP_ROWS, by_fold: bool = True
    ) -> list[tuple[int, ShardGroup]]:
        """Divide the masked rows into groups of about `rows_per_group`, and return each after its fold.

        With `by_fold`, a group lies within one fold. Without it, every fold is given as -1.
        """
        folds = self.labels["fold"].to_numpy()
        shards_by_fold: dict[int, ShardGroup] = {}
        for shard, rows in zip(self._shards, self._shard_rows, strict=True):
            if row_mask[rows].any():
                fold = int(folds[rows[0]]) if by_fold else -1
                shards_by_fold.setdefault(fold, []).append((shard, row_mask[rows]))
        groups = []
        for fold, fold_shards in shards_by_fold.items():
            row_counts = np.array([item_mask.sum() for _, item_mask in fold_shards])
            group_count = max(1, round(row_counts.sum() / rows_per_group))
            middle_rows = row_counts.cumsum() - row_counts / 2  # a shard joins the group that holds its middle row
            group_indices = middle_rows * group_count // row_counts.sum()
            for group_index in np.unique(group_indices):
                groups.append((fold, [fold_shards[index] for index in np.flatnonzero(group_indices == group_index)]))
        return groups

    def map_shards(
        self,
        function: Callable[..., np.ndarray],
        get_fold_argument: Callable[[int], Any],
        stage: str,
        mode: ExecutionMode = "processes",
        min_task_size: int = MIN_TASK_SIZE,
    ) -> np.ndarray:
        """Return one row per utterance. `function(shards, get_fold_argument(fold))` returns one per shard item."""
        rows_per_group = np.clip(len(self.labels) / (8 * get_worker_count()), min_task_size, DEFAULT_GROUP_ROWS)
        groups = self.group_shards(np.ones(len(self.labels), bool), rows_per_group)
        fold_arguments = {fold: get_fold_argument(fold) for fold in dict(groups)}
        tasks = [([shard for shard, _ in group], fold_arguments[fold]) for fold, group in groups]
        results = list(track_progress(map_tasks(function, tasks, mode), len(tasks), stage, self.progress))
        concatenated = np.concatenate(results)
        del results  # frees the parts before the reordering copies the rows again
        return concatenated[np.argsort(np.concatenate(self._shard_rows))]

    def extract_embeddings(self, frontend: Frontend, stage: str) -> np.ndarray:
        """Return the embedding of each utterance."""
        return self.map_shards(
            _extract_shard_embeddings, lambda fold: frontend, stage, frontend.execution_mode, frontend.min_task_size
        )

    def iterate_speech(self, fbank_config: FbankConfig, row_mask: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the float32 log mel energies of each masked row, in an unspecified order."""
        for _, group in self.group_shards(row_mask):
            for shard, item_mask in group:
                for speech_fbank in shard.load_speech(fbank_config, item_mask):
                    yield speech_fbank.astype(np.float32)

    @cached_property
    def _digest(self) -> str:
        return compute_digest([self.seed, self.labels, [shard.digest for shard in self._shards]])

    def get_or_compute(self, key: Any, record_type: type[RecordT], compute: Callable[[], RecordT]) -> RecordT:
        """Cache a finished stage, so that an interrupted training or a second recipe resumes after it."""
        return self.cache.get_or_compute([self._digest, key], record_type, compute)


def _extract_shard_embeddings(shards: list[Shard], frontend: Frontend) -> np.ndarray:
    return np.concatenate([frontend.extract_embeddings(shard.load_speech(frontend.fbank_config)) for shard in shards])


def _load_shard_metadata(shard: Shard, selection: SpeechSelection) -> list[pd.DataFrame]:
    """`selection` may hold a model, so it is a separate argument, which a cluster sends to each worker once."""
    shard = replace(shard, selection=selection)
    return [features.metadata for features in shard.load_features(shard.fbank_configs[0])]
