"""A front end that estimates the speaker's sex, for systems with sex-dependent subsystems."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import field
from msgspec.structs import replace

from spkcore.audio.mfcc import compute_mfcc
from spkcore.frontend.base import FrontendFitResult
from spkcore.frontend.gmm import Gmm
from spkcore.frontend.ubm import UbmFrontend, UbmFrontendConfig

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData


class SexClassifier(UbmFrontend, frozen=True, eq=False, tag="maleness"):
    """A one-element embedding: the mean frame log-likelihood under the male `ubm` minus that under `female_gmm`."""

    female_gmm: Gmm = field(name="female")

    def extract_embedding(self, speech_fbank: np.ndarray) -> np.ndarray:
        frames = compute_mfcc(speech_fbank, self.ubm.mfcc_config)
        male_log_likelihood = self.ubm.gmm.compute_statistics(frames, order=0).log_likelihood
        female_log_likelihood = self.female_gmm.compute_statistics(frames, order=0).log_likelihood
        return np.array([(male_log_likelihood - female_log_likelihood) / len(frames)])


class SexClassifierConfig(UbmFrontendConfig, frozen=True, tag="maleness"):
    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        male_ubm = replace(self.ubm, sex="m").train_ubm(data)
        female_ubm = replace(self.ubm, sex="f").train_ubm(data)
        return FrontendFitResult(SexClassifier(male_ubm, female_ubm.gmm))
