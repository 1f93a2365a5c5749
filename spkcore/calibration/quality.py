"""The quality measures of a trial: everything besides its scores that calibration depends on."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from msgspec import Struct, field
from msgspec.structs import asdict

from spkcore.storage.record import FrozenRecord

MIN_SPEECH_SECONDS = 0.5  # floor of the durations in `QualityMeasures.shortness`

HingeMeasure = Literal["residual_cosine", "channel_subspace_similarity", "min_log_energy_std"]


class RecordingQuality(NamedTuple):
    """The quality of recordings, or the mean quality of enrolments. Each array has shape (N,)."""

    speech_duration: np.ndarray  # seconds
    narrowband_fraction: np.ndarray  # 0 or 1 for a single recording
    log_energy_std: np.ndarray  # noise and reverberation lower it

    def select_rows(self, rows: np.ndarray) -> "RecordingQuality":
        return RecordingQuality(*(values[rows] for values in self))


class QualityMeasures(Struct, frozen=True, eq=False, kw_only=True):
    """The quality measures of N trials. Each array has shape (N,).

    Attributes
    ----------
    mixed_bandwidth
        1 if exactly one side is narrow-band. It is a fraction for an enrolment of both bandwidths.
    both_narrowband
        1 if both sides are narrow-band.
    shortness
        The sum over both sides of `speech_duration ** -0.5`.
    enrollment_size
        `1 - 1 / R` for an enrolment of R recordings.
    min_log_energy_std
        The smaller `log_energy_std` of the two sides.
    residual_cosine, channel_subspace_similarity
        The same-channel features of `spkcore.system.channel_features`.
    """

    mixed_bandwidth: np.ndarray
    both_narrowband: np.ndarray
    shortness: np.ndarray
    enrollment_size: np.ndarray
    min_log_energy_std: np.ndarray
    residual_cosine: np.ndarray
    channel_subspace_similarity: np.ndarray

    def select_trials(self, trials: np.ndarray | slice) -> Self:
        return type(self)(**{name: values[trials] for name, values in asdict(self).items()})

    def stack_regressors(self) -> np.ndarray:
        """Return the (N, 5) measures that the fusion weights depend on, in the order that models store."""
        return np.column_stack(
            [self.mixed_bandwidth, self.both_narrowband, self.shortness, self.enrollment_size, self.min_log_energy_std]
        )


class HingeTerm(FrozenRecord, frozen=True):
    """`max(0, measure - knot)`, or `max(0, knot - measure)` if `is_decreasing`."""

    measure: HingeMeasure = field(name="measure")
    knot: float = field(name="knot")
    is_decreasing: bool = field(name="is_decreasing", default=False)

    def compute_values(self, quality: QualityMeasures) -> np.ndarray:
        excess = getattr(quality, self.measure) - self.knot
        return np.maximum(-excess if self.is_decreasing else excess, 0)


def compute_quality_measures(
    enrollment: RecordingQuality,
    test: RecordingQuality,
    enrollment_counts: np.ndarray,
    residual_cosine: np.ndarray,
    channel_subspace_similarity: np.ndarray,
) -> QualityMeasures:
    """Combine the two sides of N trials. `enrollment_counts` is the number of recordings in each enrolment."""
    both_narrowband = enrollment.narrowband_fraction * test.narrowband_fraction
    enrollment_duration = np.maximum(enrollment.speech_duration, MIN_SPEECH_SECONDS)
    test_duration = np.maximum(test.speech_duration, MIN_SPEECH_SECONDS)
    return QualityMeasures(
        mixed_bandwidth=enrollment.narrowband_fraction + test.narrowband_fraction - 2 * both_narrowband,
        both_narrowband=both_narrowband,
        shortness=enrollment_duration**-0.5 + test_duration**-0.5,
        enrollment_size=1 - 1 / enrollment_counts,
        min_log_energy_std=np.minimum(enrollment.log_energy_std, test.log_energy_std),
        residual_cosine=residual_cosine,
        channel_subspace_similarity=channel_subspace_similarity,
    )


def concatenate_quality_measures(parts: Sequence[QualityMeasures]) -> QualityMeasures:
    names = QualityMeasures.__struct_fields__
    return QualityMeasures(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
