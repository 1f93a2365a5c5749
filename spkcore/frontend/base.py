"""The interface of a front end. A new one is a `Frontend` and a `FrontendConfig` in one file, added to `registry`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from spkcore.audio.fbank import FbankConfig
from spkcore.audio.utterance import DEFAULT_FBANK
from spkcore.config import Settings
from spkcore.storage.record import FrozenRecord
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import ExecutionMode

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData

MAX_CHUNK_FRAMES = 3000
MIN_TASK_SIZE = 400  # utterances; with fewer, sending and preparing a model would dominate a task


def split_into_chunks(frames: np.ndarray) -> list[np.ndarray]:
    """Return equal chunks of at most 30 s, so that a network's memory does not grow with the recording's duration."""
    return np.array_split(frames, math.ceil(len(frames) / MAX_CHUNK_FRAMES))


class Frontend(FrozenRecord, frozen=True, eq=False, dict=True):
    """A trained map from speech to an embedding. A subclass overrides one of the two extraction methods."""

    execution_mode: ClassVar[ExecutionMode] = "processes"  # of embedding a corpus
    min_task_size: ClassVar[int] = MIN_TASK_SIZE

    @property
    def fbank_config(self) -> FbankConfig:
        """The filter bank whose log energies are its input."""
        return DEFAULT_FBANK

    def extract_embedding(self, speech_fbank: np.ndarray) -> np.ndarray:
        """Return the embedding of one utterance's float32 speech frames, which have shape (frames, n_mels)."""
        raise NotImplementedError

    def extract_embeddings(self, speech_fbanks: Sequence[np.ndarray]) -> np.ndarray:
        """Return float32 embeddings of shape (utterances, D)."""
        embeddings = [self.extract_embedding(speech_fbank.astype(np.float32)) for speech_fbank in speech_fbanks]
        return np.stack(embeddings, dtype=np.float32)


class FrontendFitResult(NamedTuple):
    """A trained front end and the by-products of its training.

    embeddings           of the training data, if they differ from what `frontend` would extract
    held_out_embeddings  for each fold, the embeddings of all rows from a front end that was trained without that fold
    """

    frontend: Any
    embeddings: np.ndarray | None = None
    notes: tuple[Notice, ...] = ()
    held_out_embeddings: tuple[np.ndarray, ...] = ()


class FrontendConfig(Settings, frozen=True):
    """The settings from which a front end is trained."""

    @property
    def fbank_config(self) -> FbankConfig:
        return DEFAULT_FBANK

    def check_requirements(self) -> None:
        """Raise InputError, before any audio is read, if a package or a file that training needs is missing."""

    def compute_cache_key(self) -> Any:
        """Return everything besides the training data that the trained front end depends on."""
        return self

    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        raise NotImplementedError
