"""The division of a corpus into shards, the augmentations of each, and the label rows of the augmented copies."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.augmentation.config import (
    DISTORTION_CHANNEL,
    RANDOM_CHANNEL,
    SHARED_CHANNEL,
    Augmentation,
    AugmentationConfig,
    get_shared_channel_index,
)
from spkcore.corpus.splits import CALIBRATION_FOLD, FOLD_COUNT, assign_speaker_folds

SHARD_SECONDS = 480
ESTIMATED_BYTES_PER_SECOND = 16_000  # only sizes the shards, where durations are unknown
MAX_AUGMENTED_RECORDINGS = 4000  # a larger corpus has its own variety, so only this many get random copies and crops
# A speaker with fewer than MIN_RECORDINGS_PER_SPEAKER gets MAX_COPY_COUNT random-channel copies of each, not one.
MIN_RECORDINGS_PER_SPEAKER = 4
MAX_COPY_COUNT = 3
CROP_SECONDS_RANGE = (1, 5)


class ShardPlan(NamedTuple):
    """A shard's rows of the label table, and its augmentations, of which the first is the unchanged recording.

    `labels` has the extra columns `corpus_row`, `file_signature`, `resample_rate`, `fold` and `is_augmented`.
    """

    labels: pd.DataFrame
    augmentations: tuple[Augmentation, ...]


def _get_file_signature(path: str) -> tuple[int, int]:
    """Return a file's size and modification time, which invalidate its cached features when they change."""
    try:
        status = Path(path).stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def plan_shards(
    labels: pd.DataFrame, config: AugmentationConfig, seed: int, calibration_speakers: Collection[str] = ()
) -> Iterator[ShardPlan]:
    """Yield shards of about SHARD_SECONDS, whose recordings are in one fold and have the same augmentations."""
    paths = labels["path"].map(os.path.abspath)  # one spelling of each path, so one cache entry
    signatures = [_get_file_signature(path) for path in paths]
    labels = labels.assign(
        path=paths,
        corpus_row=np.arange(len(labels)),
        file_signature=[f"{size} {modification_time}" for size, modification_time in signatures],
        resample_rate=labels.get("resample_rate", 0),
        fold=-1,
    )
    is_training = (labels["split"] == "train") & (labels["speaker"] != "")
    is_calibration = is_training & labels["speaker"].isin(calibration_speakers)
    is_training &= ~is_calibration
    labels.loc[is_calibration, "fold"] = CALIBRATION_FOLD
    labels.loc[is_training, "fold"] = assign_speaker_folds(labels[is_training], FOLD_COUNT)

    # Select the recordings to augment round-robin over speakers.
    rank_within_speaker = labels[is_training].sample(frac=1, random_state=0).groupby("speaker").cumcount()
    augmented_rows = rank_within_speaker.sort_values(kind="stable").index[:MAX_AUGMENTED_RECORDINGS]
    labels["is_augmented"] = labels.index.isin(augmented_rows) | is_calibration
    has_few_recordings = labels.groupby("speaker")["id"].transform("size") < MIN_RECORDINGS_PER_SPEAKER
    copy_counts = np.where(labels["is_augmented"], np.where(has_few_recordings, MAX_COPY_COUNT, 1), 0)

    file_sizes = pd.Series([size for size, _ in signatures], labels.index, float)
    durations = (labels["end"] - labels["start"]).fillna(labels["seconds"])
    durations = durations.fillna(file_sizes / ESTIMATED_BYTES_PER_SECOND).clip(lower=4)
    speeds = _select_speeds(config, labels["speaker"][is_training].nunique())
    for (fold, copy_count), rows in labels.groupby(["fold", copy_counts]):
        fold_config = config
        if fold == CALIBRATION_FOLD:
            fold_config = replace(config, microphone_distortion=False)
        elif is_calibration.any():
            fold_config = replace(config, shared_random_channel=False)
        augmentations = _list_augmentations(fold_config, speeds, copy_count, seed)
        for _, shard_rows in rows.groupby(durations[rows.index].cumsum() // SHARD_SECONDS):
            yield ShardPlan(shard_rows.reset_index(drop=True), augmentations)


def _select_speeds(config: AugmentationConfig, speaker_count: int) -> list[float]:
    """Return the distinct speeds of the random-channel copies."""
    speeds = config.speeds
    if config.target_speaker_count is not None:
        speeds = speeds[: (config.target_speaker_count - 1) // max(speaker_count, 1)]
    if config.random_channel:
        speeds = (1.0, *speeds)
    return list(dict.fromkeys(speeds))


def _list_augmentations(
    config: AugmentationConfig, speeds: list[float], copy_count: int, seed: int
) -> tuple[Augmentation, ...]:
    """Return the augmentations of a recording that gets `copy_count` random-channel copies at each speed."""
    augmentations = [Augmentation(), *(Augmentation(channel) for channel in config.channels)]
    for copy_index in range(copy_count):
        augmentations += [Augmentation(RANDOM_CHANNEL, speed, seed * MAX_COPY_COUNT + copy_index) for speed in speeds]
    if copy_count and config.shared_random_channel:
        augmentations.append(Augmentation(SHARED_CHANNEL, seed=seed))
    if copy_count and config.microphone_distortion:
        augmentations.append(Augmentation(DISTORTION_CHANNEL, seed=seed))
    return tuple(augmentations)


def build_shard_labels(plan: ShardPlan, metadata_tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Return a label row for each augmentation of each recording, from each augmentation's `ShardFeatures.metadata`."""
    ids = plan.labels["id"]
    tables = []
    for index, (augmentation, metadata) in enumerate(zip(plan.augmentations, metadata_tables, strict=True)):
        item_columns = {
            "augmentation_index": index,
            "recording_index": plan.labels.index,
            "speed": augmentation.speed,
            "excerpt": False,
            "crop_start": 0.0,
            "crop_end": 1.0,
        }
        table = pd.DataFrame({**plan.labels, **metadata, **item_columns})
        channel = augmentation.channel
        if channel == RANDOM_CHANNEL:
            table = table.assign(id=ids + f"-x{augmentation.speed}-{augmentation.seed}", channel=channel, split="extra")
        elif channel == DISTORTION_CHANNEL:
            table = table.assign(id=ids + f"-{channel}", channel=channel, split="extra")
        elif channel == SHARED_CHANNEL:
            channel_names = f"{channel}-" + ids.map(get_shared_channel_index).astype(str)
            table = table.assign(id=ids + "-" + channel_names, channel=channel_names, split="calibration")
        elif index > 0:
            needs_simulation = plan.labels["channel"] != channel  # a real telephone call gets no simulated copy
            table = table.assign(id=ids + f"-{channel}", channel=channel)[needs_simulation]
        tables.append(table)
    return pd.concat(tables)


def sample_crops(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return a row for a few seconds of one copy of each augmented training recording, to calibrate short speech."""
    rng = np.random.default_rng(seed)
    candidates = table[table["is_augmented"] & (table["split"] == "train")]
    rows = candidates.sample(frac=1, random_state=rng).drop_duplicates("corpus_row")
    min_log_duration, max_log_duration = np.log(CROP_SECONDS_RANGE)
    durations = np.exp(rng.uniform(min_log_duration, max_log_duration, len(rows)))
    fractions = np.minimum(durations / rows["speech"], 1)
    starts = rng.uniform(0, 1 - fractions)
    return rows.assign(
        crop_start=starts,
        crop_end=starts + fractions,
        speech=rows["speech"] * fractions,
        seconds=rows["seconds"] * fractions,
        id=rows["id"] + "-excerpt",
        split="extra",
        excerpt=True,
    )
