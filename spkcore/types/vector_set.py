"""A set of labeled embeddings."""

from typing import ClassVar, Self

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.storage.record import FrozenRecord
from spkcore.utils.notices import Notice


class VectorSet(FrozenRecord, frozen=True, eq=False, dict=True):
    """One embedding for each row of a label table.

    Attributes
    ----------
    vectors : ndarray of shape (n_recordings, n_dimensions)
    labels : pandas.DataFrame
        A label table (see `build_label_table`).
    frontend : str
        The fingerprint of the front end that extracted the vectors, or "" where unknown.
    notes : tuple of Notice
        What the reader assumed.
    """

    KIND: ClassVar[str] = "VectorSet"

    vectors: np.ndarray = msgspec.field(name="vectors")
    labels: pd.DataFrame = msgspec.field(name="labels")
    frontend: str = msgspec.field(name="frontend", default="")
    notes: tuple[Notice, ...] = msgspec.field(name="notes", default=())

    def select_rows(self, rows: np.ndarray | pd.Series) -> Self:
        """Return the subset given by a Boolean mask or an array of row indices."""
        rows = np.asarray(rows)
        return replace(self, vectors=self.vectors[rows], labels=self.labels.iloc[rows].reset_index(drop=True))

    def select_split(self, name: str) -> Self:
        """Return the rows of one split, such as "train" or "eval"."""
        return self.select_rows(self.labels["split"] == name)
