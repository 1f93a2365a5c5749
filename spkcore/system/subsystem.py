"""One of the back ends that a system fuses, and its scoring of trials within and across bandwidths."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import field

from spkcore.scoring.scorer import average_enrollments
from spkcore.storage.record import FrozenRecord
from spkcore.system.backend import Backend
from spkcore.utils.linalg import apply_affine_map

Bandwidth = Literal["wide", "narrow"]
WIDEBAND: Bandwidth = "wide"
NARROWBAND: Bandwidth = "narrow"
BANDWIDTHS = (WIDEBAND, NARROWBAND)
Sex = Literal["m", "f", ""]  # as in the label table, where "" is unspecified


class TrialSide(NamedTuple):
    """The enrolments, or the tests, of a trial list. Entry k has `recording_counts[k]` consecutive rows."""

    embeddings: np.ndarray  # (recordings, D)
    is_narrowband: np.ndarray  # (recordings,)
    recording_counts: np.ndarray  # (entries,)

    def split_entries(self) -> np.ndarray | list[np.ndarray]:
        """Return the embeddings in the form that `Backend.pairs` takes."""
        if len(self.embeddings) == len(self.recording_counts):
            return self.embeddings
        return np.split(self.embeddings, np.cumsum(self.recording_counts)[:-1])

    def compute_narrowband_fractions(self) -> np.ndarray:
        """Return the fraction of each entry's recordings that are narrow-band."""
        return average_enrollments(self.is_narrowband[:, None].astype(np.float32), self.recording_counts)[:, 0]


class Subsystem(FrozenRecord, frozen=True, eq=False, kw_only=True):
    """A back end for the concatenated embeddings of one or more front ends.

    Attributes
    ----------
    name
        Its key in the recipe's `backends`.
    frontend_names
        The front ends whose embeddings it takes, in order.
    backend
        The back end that was fitted on speech of both bandwidths.
    sex
        If set, it scores only enrolments of that sex.
    residual_basis
        The result of `channel_features.fit_residual_basis`.
    bandwidth_backends
        Back ends fitted on one bandwidth. Each scores the trials whose recordings all have that bandwidth.
    bandwidth_mapping
        A (D, D) matrix that predicts the narrow-band embedding from the wide-band one, each centred on the mean of
        its bandwidth's back end.
    """

    name: str = field(name="frontend")
    frontend_names: tuple[str, ...] = field(name="frontends")
    backend: Backend = field(name="backend")
    sex: Sex = field(name="sex", default="")
    residual_basis: np.ndarray | None = field(name="residual", default=None)
    bandwidth_backends: dict[Bandwidth, Backend] = field(name="twins", default_factory=dict)
    bandwidth_mapping: np.ndarray | None = field(name="bridge", default=None)

    def score_pairs(
        self, enrollments: TrialSide, tests: TrialSide, enrollment_indices: np.ndarray, test_indices: np.ndarray
    ) -> np.ndarray:
        """Score enrolment `enrollment_indices[k]` against test `test_indices[k]`, for each k.

        With a `bandwidth_mapping`, a trial of mixed bandwidth gets the mean of two scores. That of the narrow-band
        back end is better for clean speech, and that of `backend` for noisy speech.
        """
        entries = (enrollments.split_entries(), tests.split_entries())
        if not self.bandwidth_backends:
            return self.backend.pairs(*entries, enrollment_indices, test_indices)
        narrowband_sides = (
            enrollments.compute_narrowband_fractions()[enrollment_indices]
            + tests.compute_narrowband_fractions()[test_indices]
        )
        is_mixed = (narrowband_sides > 0) & (narrowband_sides < 2)
        scores = np.empty(len(enrollment_indices))
        for backend, trial_mask in (
            (self.bandwidth_backends.get(WIDEBAND, self.backend), narrowband_sides == 0),
            (self.bandwidth_backends.get(NARROWBAND, self.backend), narrowband_sides == 2),
            (self.backend, is_mixed),
        ):
            if trial_mask.any():
                scores[trial_mask] = backend.pairs(*entries, enrollment_indices[trial_mask], test_indices[trial_mask])
        if self.bandwidth_mapping is not None and is_mixed.any():
            mapped_scores = self.bandwidth_backends[NARROWBAND].pairs(
                self._map_to_narrowband(enrollments).split_entries(),
                self._map_to_narrowband(tests).split_entries(),
                enrollment_indices[is_mixed],
                test_indices[is_mixed],
            )
            scores[is_mixed] = (scores[is_mixed] + mapped_scores) / 2
        return scores

    def _map_to_narrowband(self, side: TrialSide) -> TrialSide:
        embeddings = side.embeddings.astype(np.float32)
        is_wideband = ~side.is_narrowband
        wideband_mean = self.bandwidth_backends[WIDEBAND].mean
        centered = apply_affine_map(embeddings[is_wideband], wideband_mean, self.bandwidth_mapping, np.float32)
        embeddings[is_wideband] = centered + self.bandwidth_backends[NARROWBAND].mean
        return side._replace(embeddings=embeddings)
