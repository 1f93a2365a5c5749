"""A few minutes of a corpus and their augmented copies: the unit that one worker decodes, caches and accumulates."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct, field

from spkcore.audio.fbank import FbankConfig
from spkcore.audio.utterance import MIN_SPEECH_SECONDS, SAMPLE_RATE, Utterance
from spkcore.audio.voices import MAIN_VOICE, VoiceScorer, select_voice
from spkcore.augmentation.config import Augmentation
from spkcore.corpus.recordings import load_recording
from spkcore.frontend.cache import DiskCache
from spkcore.storage.archive import compute_digest
from spkcore.storage.record import Record
from spkcore.utils.errors import InputError

RECORDING_COLUMNS = ["id", "path", "start", "end", "side", "resample_rate", "file_signature"]
ITEM_COLUMNS = ["augmentation_index", "recording_index", "crop_start", "crop_end"]
FINGERPRINT_STRIDE = 8  # frames; a sample of them identifies a recording as well as all do


class SpeechSelection(NamedTuple):
    """The shortest usable speech in seconds, and the model (if any) that confirms a recording's voices."""

    min_speech_duration: float = MIN_SPEECH_SECONDS
    voice_scorer: VoiceScorer | None = None


class _UtteranceMetadata(NamedTuple):
    """One row of `ShardFeatures.metadata`. The field names are its stored column names."""

    frames: int = 0
    seconds: float = 0.0
    speech: float = 0.0  # this and the next two are QUALITY_COLUMNS
    narrow: bool = False
    clarity: float = 0.0
    fingerprint: str = ""  # a digest of the features, to detect duplicate recordings
    cause: str = ""  # the error message, if the utterance is unusable and so has no frames
    notice_codes: str = ""  # of the warnings about the recording, separated by spaces


class _UtteranceFeatures(NamedTuple):
    metadata: _UtteranceMetadata
    energies: np.ndarray


class ShardFeatures(Record, eq=False):
    """The features of one augmentation of each of a shard's recordings, for one filter bank."""

    KIND: ClassVar[str] = "Heard"

    metadata: pd.DataFrame = field(name="facts")  # one row per recording
    energies: np.ndarray = field(name="energies")  # all recordings' speech frames, concatenated

    def split_by_recording(self) -> list[np.ndarray]:
        return np.split(self.energies, self.metadata["frames"].to_numpy().cumsum()[:-1])


class Shard(Struct, frozen=True, eq=False, dict=True):
    """Recordings and their augmentations.

    `items` has one row for each utterance that is used: its indices into `augmentations` and `recordings`, and the
    fractions of its speech frames at which its crop starts and ends.
    """

    recordings: pd.DataFrame  # RECORDING_COLUMNS
    augmentations: tuple[Augmentation, ...]
    fbank_configs: tuple[FbankConfig, ...]
    cache: DiskCache
    items: pd.DataFrame | None = None  # ITEM_COLUMNS
    selection: SpeechSelection = SpeechSelection()

    @cached_property
    def _source_digest(self) -> str:
        """A digest of everything that the unaugmented speech depends on."""
        min_speech_duration, voice_scorer = self.selection
        return compute_digest([self.recordings, float(min_speech_duration), voice_scorer and voice_scorer.digest])

    @cached_property
    def digest(self) -> str:
        """A digest of everything that the items' speech depends on."""
        return compute_digest([self._source_digest, self.augmentations, self.items])

    def load_features(self, fbank_config: FbankConfig) -> list[ShardFeatures]:
        """Return the features of each augmentation, from the cache if possible."""
        features = {}
        for augmentation in self.augmentations:
            cached = self.cache.load_entry([self._source_digest, augmentation, fbank_config], ShardFeatures)
            if cached is not None:
                features[augmentation] = cached
        unique_augmentations = list(dict.fromkeys(self.augmentations))
        missing = [augmentation for augmentation in unique_augmentations if augmentation not in features]
        if missing:
            features |= self._extract_features(missing, fbank_config)
        return [features[augmentation] for augmentation in unique_augmentations]

    def _extract_features(
        self, augmentations: list[Augmentation], fbank_config: FbankConfig
    ) -> dict[Augmentation, ShardFeatures]:
        """Return the features for `fbank_config`. Those for all `fbank_configs` are cached, to decode only once."""
        configs = list(dict.fromkeys([fbank_config, *self.fbank_configs]))
        results = [
            _extract_recording_features(row, augmentations, configs, self.selection)
            for row in self.recordings.itertuples()
        ]
        requested = {}
        for augmentation in augmentations:
            for config in configs:
                utterances = [result[augmentation, config] for result in results]
                features = ShardFeatures(
                    pd.DataFrame([utterance.metadata for utterance in utterances]),
                    np.concatenate([utterance.energies for utterance in utterances]),
                )
                self.cache.save_entry([self._source_digest, augmentation, config], features)
                if config == fbank_config:
                    requested[augmentation] = features
        return requested

    def load_speech(self, fbank_config: FbankConfig, item_mask: np.ndarray | slice = slice(None)) -> list[np.ndarray]:
        """Return the log mel energies of the speech frames of each selected item."""
        fbanks = [features.split_by_recording() for features in self.load_features(fbank_config)]
        items = [] if self.items is None else self.items.to_numpy(object)[item_mask]
        crops = []
        for augmentation_index, recording_index, crop_start, crop_end in items:
            fbank = fbanks[augmentation_index][recording_index]
            crops.append(fbank[round(crop_start * len(fbank)) : round(crop_end * len(fbank))])
        return crops

    def get_recording_ids(self, item_mask: np.ndarray) -> pd.Series:
        """Return the id of each selected item's recording."""
        recording_indices = [] if self.items is None else self.items["recording_index"][item_mask]
        return self.recordings["id"].take(recording_indices)

    def get_or_compute_rows(
        self, key: Any, compute: Callable[[], np.ndarray], item_mask: np.ndarray | slice
    ) -> np.ndarray:
        """Return the selected rows of a cached array that has one row per item, and depends on the items and `key`."""
        return self.cache.get_or_compute_rows([self.digest, key], compute, item_mask)


def _extract_recording_features(
    row: Any, augmentations: list[Augmentation], fbank_configs: list[FbankConfig], selection: SpeechSelection
) -> dict[tuple[Augmentation, FbankConfig], _UtteranceFeatures]:
    """Return the features of the main voice in a row of `Shard.recordings`, for each augmentation and filter bank."""
    results = {}
    original = None
    for augmentation in augmentations:
        try:
            if original is None:
                original, notice_codes = _load_main_voice(row, selection)
            utterance = original
            if augmentation != Augmentation():
                samples = augmentation.augment_samples(original.samples, row.id)
                utterance = Utterance(samples, original.name, selection.min_speech_duration)
            fbanks = [utterance.compute_speech_fbank(config) for config in fbank_configs]
            metadata = _UtteranceMetadata(
                seconds=utterance.duration,
                speech=utterance.speech_duration,
                narrow=utterance.is_narrowband,
                clarity=utterance.log_energy_std,
                fingerprint=hashlib.sha256(fbanks[0][::FINGERPRINT_STRIDE].copy().data).hexdigest()[:32],
                notice_codes=" ".join(notice_codes),
            )
        except InputError as error:
            metadata = _UtteranceMetadata(cause=str(error))
            fbanks = [np.empty((0, config.n_mels), np.float16) for config in fbank_configs]
        for config, fbank in zip(fbank_configs, fbanks, strict=True):
            results[augmentation, config] = _UtteranceFeatures(metadata._replace(frames=len(fbank)), fbank)
    return results


def _load_main_voice(row: Any, selection: SpeechSelection) -> tuple[Utterance, list[str]]:
    """Return the voice with most speech, and the codes of the notices about the recording."""
    audio = load_recording(row, SAMPLE_RATE)
    whole_utterance = Utterance(audio.samples, audio.name, selection.min_speech_duration)
    utterance, voices, _ = select_voice(whole_utterance, "main", selection.voice_scorer)
    notice_codes = [notice.code for notice in audio.warnings]
    if len(voices) > 1:
        notice_codes.append(MAIN_VOICE)
    return utterance, notice_codes
