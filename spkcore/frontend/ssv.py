"""The structured score vector (SSV) of the Fishervoice paper (Li, Jiang and Meng, 2010)."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import field

from spkcore.audio.mfcc import compute_mfcc
from spkcore.config import Count
from spkcore.frontend.base import FrontendFitResult
from spkcore.frontend.gmm import Gmm
from spkcore.frontend.ubm import UbmFrontend, UbmFrontendConfig

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData


def compute_top_scores(gmm: Gmm, frames: np.ndarray, k: int) -> np.ndarray:
    """Return each component's `k` largest values of ln(weight N(frame)), in descending order: (components, k)."""
    top_scores = np.empty((len(gmm.weights), 0), np.float32)
    for _, log_joints in gmm.iterate_log_joints(frames):
        candidates = np.hstack([top_scores, log_joints])
        candidates.partition(max(candidates.shape[1] - k, 0), axis=1)
        top_scores = candidates[:, -k:]
    return -np.sort(-top_scores, axis=1)


class Ssv(UbmFrontend, frozen=True, eq=False, tag="ssv"):
    """The mean of each UBM component's `k` largest frame scores."""

    k: int = field(name="k")

    def extract_embedding(self, speech_fbank: np.ndarray) -> np.ndarray:
        frames = compute_mfcc(speech_fbank, self.ubm.mfcc_config)
        return compute_top_scores(self.ubm.gmm, frames, self.k).mean(axis=1)


class SsvConfig(UbmFrontendConfig, frozen=True, tag="ssv"):
    k: Count = field(name="k", default=6)

    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        ubm = self.ubm.train_ubm(data)
        return FrontendFitResult(Ssv(ubm, self.k), notes=ubm.notes)
