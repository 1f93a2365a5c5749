"""A list of verification trials over the rows of a label table."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from spkcore.utils.notices import Notice


class Trials(Struct, frozen=True, eq=False):
    """Pairs of row indices into a label table. Arrays have shape (n_trials,)."""

    enroll_indices: np.ndarray
    test_indices: np.ndarray
    is_target: np.ndarray
    notes: tuple[Notice, ...] = ()

    def select_trials(self, mask: np.ndarray) -> Self:
        """Return the trials that the Boolean `mask` selects."""
        return replace(
            self,
            enroll_indices=self.enroll_indices[mask],
            test_indices=self.test_indices[mask],
            is_target=self.is_target[mask],
        )
