"""Inspection of a corpus before training: durations, unusable files and duplicate recordings."""

import hashlib
import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct, field

from spkcore.audio.decode import DecodedAudio
from spkcore.audio.utterance import (
    MIN_SPEECH_RANGE,
    MIN_SPEECH_SECONDS,
    SAMPLE_RATE,
    NoSpeechError,
    Utterance,
    check_min_speech_duration,
)
from spkcore.corpus.recordings import load_recording
from spkcore.types.corpus import Corpus
from spkcore.types.labels import find_duplicate_recordings
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import limit_blas_threads, map_in_threads
from spkcore.utils.progress import ProgressCallback, ignore_progress, track_progress

UNLABELED_SPLIT = "unlabelled"
MAX_THREAD_COUNT = 8

UtteranceCallback = Callable[[str, Utterance], None]


class CorpusInspection(Struct, frozen=True, eq=False):
    """The result of decoding every recording.

    labels      the label table of the usable recordings, with their measured `seconds`
    too_short   the same for the recordings that only a lower minimum speech duration would make usable
    problems    id, path, cause and `usable`, which is false for an error and true for a warning such as clipping
    duplicates  id, speaker, same_as and same_as_speaker, for each recording whose samples equal an earlier one's
    mislabeled  the table of `select_mislabeled`, if a model checked the labels
    """

    labels: pd.DataFrame
    too_short: pd.DataFrame
    problems: pd.DataFrame
    duplicates: pd.DataFrame
    mislabeled: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[Notice, ...] = ()


class _RecordingInspection(NamedTuple):
    cause: str  # the error or the warnings, or "" if there are none
    seconds: float = np.nan  # NaN if the recording has no speech
    digest: str = ""  # "" if it is unusable


def _has_any_speech(audio: DecodedAudio) -> bool:
    try:
        Utterance(audio.samples, audio.name, min(MIN_SPEECH_RANGE)).check_speech()
    except NoSpeechError:
        return False
    return True


def _inspect_recording(
    row: Any, min_speech_duration: float, use_base_name: bool, on_utterance: UtteranceCallback | None
) -> _RecordingInspection:
    name = Path(row.path).name if use_base_name else None
    try:
        audio = load_recording(row, SAMPLE_RATE, name)
        utterance = Utterance(audio.samples, audio.name, min_speech_duration)
        utterance.check_speech()
        if on_utterance:
            on_utterance(row.id, utterance)
    except NoSpeechError as error:
        return _RecordingInspection(str(error), audio.duration if _has_any_speech(audio) else np.nan)
    except InputError as error:
        return _RecordingInspection(cause=str(error))
    digest = hashlib.sha256(audio.samples.data).hexdigest()
    return _RecordingInspection(" ".join(audio.warnings), audio.duration, digest)


def inspect_corpus(
    corpus: Corpus,
    progress: ProgressCallback = ignore_progress,
    *,
    min_speech_duration: float = MIN_SPEECH_SECONDS,
    use_base_names: bool = False,
    on_utterance: UtteranceCallback | None = None,
) -> CorpusInspection:
    """Decode every recording and detect its speech, as training does. One that fails is listed with its cause.

    With `use_base_names`, a cause names the file without its directory. `on_utterance` is called, in a worker thread,
    with the id and the utterance of each usable recording.
    """
    check_min_speech_duration(min_speech_duration)
    inspect_recording = partial(
        _inspect_recording,
        min_speech_duration=min_speech_duration,
        use_base_name=use_base_names,
        on_utterance=on_utterance,
    )
    thread_count = min(os.cpu_count() or 1, MAX_THREAD_COUNT)
    with (
        limit_blas_threads(uses_scipy=False),
        closing(map_in_threads(inspect_recording, corpus.labels.itertuples(), thread_count)) as pending_results,
    ):
        rows = list(track_progress(pending_results, len(corpus.labels), "Reading recordings", progress))
    results = pd.DataFrame(rows, index=corpus.labels.index)
    is_usable = results["digest"] != ""
    measured_labels = corpus.labels.assign(seconds=results["seconds"])
    usable_labels = measured_labels[is_usable]
    problems = corpus.labels[["id", "path"]].assign(cause=results["cause"], usable=is_usable)
    return CorpusInspection(
        labels=usable_labels.reset_index(drop=True),
        too_short=measured_labels[~is_usable & results["seconds"].notna()].reset_index(drop=True),
        problems=problems[problems["cause"] != ""].reset_index(drop=True),
        duplicates=find_duplicate_recordings(usable_labels, results["digest"][is_usable]),
    )


def summarize_splits(labels: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each split: speakers, recordings, hours and durations in seconds (NaN where unknown).

    Recordings without a speaker train and test nothing, so they have a row of their own.
    """
    is_labeled = labels["speaker"] != ""
    labels = labels.assign(
        speaker=labels["speaker"].where(is_labeled), split=labels["split"].where(is_labeled, UNLABELED_SPLIT)
    )
    splits = labels.groupby("split", sort=False)
    return pd.DataFrame(
        {
            "speakers": splits["speaker"].nunique(),
            "recordings": splits.size(),
            "hours": splits["seconds"].sum(min_count=1) / 3600,
            "shortest": splits["seconds"].min(),
            "median": splits["seconds"].median(),
            "longest": splits["seconds"].max(),
        }
    ).reset_index()
