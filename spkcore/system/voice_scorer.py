"""A system as the `VoiceScorer` that confirms the voices found in a recording."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spkcore.audio.utterance import Utterance
from spkcore.storage.archive import compute_digest

if TYPE_CHECKING:
    from spkcore.system.model import System


class SystemVoiceScorer(NamedTuple):
    system: "System"

    @property
    def digest(self) -> str:
        return compute_digest([self.system.fingerprint, self.system.calibration])

    def score_utterances(self, utterances: Sequence[Utterance]) -> np.ndarray:
        embeddings = np.stack([self.system.embed_utterance(utterance) for utterance in utterances])
        rows, columns = np.triu_indices(len(utterances), 1)
        llrs = np.zeros((len(utterances), len(utterances)))
        llrs[rows, columns] = self.system.score_trials(embeddings, embeddings, rows, columns)
        return llrs + llrs.T


def build_voice_scorer(system: "System") -> SystemVoiceScorer | None:
    """Return None for a system without a calibration, whose scores have no known scale."""
    return None if system.calibration is None else SystemVoiceScorer(system)
