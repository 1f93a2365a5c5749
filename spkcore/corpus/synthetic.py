"""A synthetic corpus of vectors with the defects that the papers' methods address. It is not speech.

A vector is its speaker's center, plus noise, plus an offset if its channel is "tel", all multiplied by one rotation.

Close speakers  Speakers come in families of one sex. Families differ widely along the coarse axes, while relatives
                differ only along the fine axes. LDA selects the coarse axes; weighting close pairs (n) or near
                boundaries (alpha) retains the fine ones. At strength 0, relatives are no closer than other speakers.
Outliers        Some recordings lie far from their speaker, which biases a mean but not a median.
Heavy tails     The noise of a recording has Student's t distribution, as heavy-tailed PLDA assumes.
"""

from typing import Annotated

import msgspec
import numpy as np
import pandas as pd

from spkcore.config import Settings, Share
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet
from spkcore.utils.notices import Notice

COARSE_AXIS_COUNT = 170
FINE_AXIS_COUNT = 30
DIMENSION = COARSE_AXIS_COUNT + FINE_AXIS_COUNT
FAMILY_SIZE = 4
SPEAKER_COUNTS = {"train": 600, "eval": 48}
RECORDINGS_PER_SPEAKER = {"train": 5, "eval": 12}
SYNTHETIC_VECTORS_NOTICE = Notice(
    "synthetic_vectors",
    "This corpus is synthetic: random vectors made to show what the methods do. It says nothing about real speech.",
)


class SyntheticConfig(Settings, frozen=True):
    """The strength of each defect, from 0 (disabled) to 1, and the random seed."""

    closeness: Share = msgspec.field(name="closeness", default=0.8)
    outliers: Share = msgspec.field(name="outliers", default=0.2)
    tails: Share = msgspec.field(name="tails", default=0.5)
    seed: Annotated[int, msgspec.Meta(ge=0)] = msgspec.field(name="seed", default=0)


def _sample_speaker_centers(speaker_count: int, closeness: float, rng: np.random.Generator) -> np.ndarray:
    family_scales = np.linspace(8, 30, COARSE_AXIS_COUNT)
    family_centers = rng.normal(size=(speaker_count // FAMILY_SIZE, COARSE_AXIS_COUNT)) * family_scales
    speaker_scales = np.concatenate([np.full(COARSE_AXIS_COUNT, 0.1), np.geomspace(1, 9, FINE_AXIS_COUNT)])
    centers = rng.normal(size=(speaker_count, DIMENSION)) * speaker_scales
    centers[:, :COARSE_AXIS_COUNT] += closeness * family_centers.repeat(FAMILY_SIZE, axis=0)
    return centers


def _build_labels(speaker_indices: np.ndarray, speaker_splits: np.ndarray) -> pd.DataFrame:
    """Label every recording in the "mic" channel, and then in the "tel" channel."""
    family_indices, member_indices = np.divmod(speaker_indices, FAMILY_SIZE)
    families = pd.Series([f"family{index:03}" for index in family_indices])
    speakers = families + [chr(ord("a") + index) for index in member_indices]
    sessions = (speakers.groupby(speakers).cumcount() + 1).astype(str)
    recordings = pd.DataFrame(
        {
            "speaker": speakers,
            "session": sessions,
            "source": speakers + "-" + sessions,
            "sex": np.where(family_indices % 2, "m", "f"),
            "split": speaker_splits[speaker_indices],
            "kin": families,
        }
    )
    channels = [recordings.assign(id=recordings["source"] + f"-{name}", channel=name) for name in ("mic", "tel")]
    return build_label_table(pd.concat(channels))


def synthetic_vectors(config: SyntheticConfig | None = None) -> VectorSet:
    """Generate the synthetic corpus of vectors.

    Parameters
    ----------
    config : SyntheticConfig, optional
        The strength of each defect, and the seed. One seed gives the same random numbers at every strength.

    Returns
    -------
    VectorSet
        200-dimensional vectors of 600 train and 48 eval speakers, in the channels "mic" and "tel".
    """
    config = config or SyntheticConfig()
    rng, tail_rng = np.random.default_rng(config.seed).spawn(2)
    speaker_splits = np.repeat(list(SPEAKER_COUNTS), list(SPEAKER_COUNTS.values()))
    recording_counts = [RECORDINGS_PER_SPEAKER[split] for split in speaker_splits]
    speaker_indices = np.repeat(np.arange(len(speaker_splits)), recording_counts)
    recording_count = len(speaker_indices)
    centers = _sample_speaker_centers(len(speaker_splits), config.closeness, rng)

    mic_noise = rng.normal(size=(recording_count, DIMENSION))
    is_outlier = rng.random((recording_count, 1)) < 0.05 * config.outliers
    mic_noise += np.where(is_outlier, 6 * rng.normal(size=mic_noise.shape), 0)
    tel_noise = mic_noise + 0.5 * rng.normal(size=mic_noise.shape) + 0.3 * rng.normal(size=DIMENSION)
    degrees_of_freedom = 3 / max(config.tails, 1e-9)
    noise_scales = np.sqrt(degrees_of_freedom / tail_rng.chisquare(degrees_of_freedom, (recording_count, 1)))
    rotation, _ = np.linalg.qr(rng.normal(size=(DIMENSION, DIMENSION)))
    channels = [centers[speaker_indices] + noise_scales * noise for noise in (mic_noise, tel_noise)]
    vectors = (np.vstack(channels) @ rotation).astype(np.float32)
    labels = _build_labels(speaker_indices, speaker_splits)
    return VectorSet(vectors, labels, "synthetic", (SYNTHETIC_VECTORS_NOTICE,))
