"""GMM mean supervectors from MAP adaptation of a UBM."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import field

from spkcore.frontend.base import FrontendFitResult
from spkcore.frontend.ubm import UbmFrontend, UbmFrontendConfig

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData

RELEVANCE_FACTOR = 16.0


def compute_map_offsets(statistics: np.ndarray, relevance_factor: float = RELEVANCE_FACTOR) -> np.ndarray:
    """Return each mean's offset after one mean-only MAP step, in UBM standard deviations, from centered statistics."""
    counts = statistics[..., :1]
    first_order = statistics[..., 1:]
    return first_order / (counts + np.float32(relevance_factor))


class Supervector(UbmFrontend, frozen=True, eq=False, tag="supervector"):
    """The MAP-adapted means minus the UBM's, scaled by sqrt(weight / variance) as in the KL kernel (Campbell, 2006)."""

    relevance_factor: float = field(name="relevance")

    def extract_embedding(self, speech_fbank: np.ndarray) -> np.ndarray:
        offsets = compute_map_offsets(self.ubm.compute_statistics(speech_fbank), self.relevance_factor)
        return (np.sqrt(self.ubm.gmm.weights)[:, None] * offsets).ravel()


class SupervectorConfig(UbmFrontendConfig, frozen=True, tag="supervector"):
    relevance_factor: float = field(name="relevance", default=RELEVANCE_FACTOR)

    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        ubm = self.ubm.train_ubm(data)
        return FrontendFitResult(Supervector(ubm, self.relevance_factor), notes=ubm.notes)
