"""A corpus of labeled recordings."""

from typing import ClassVar

import msgspec
import pandas as pd

from spkcore.storage.record import FrozenRecord
from spkcore.utils.notices import Notice


class Corpus(FrozenRecord, frozen=True, eq=False):
    """Labeled recordings, which are decoded on demand.

    Attributes
    ----------
    name : str
        The name shown to users.
    labels : pandas.DataFrame
        A label table (see `build_label_table`) with the additional columns `path`, `start` and `end` (in seconds;
        NaN is the end of the file) and `side` (a channel of the file, from 0; -1 lets the decoder choose). An
        optional `resample_rate` is a sample rate that the audio passes through, or 0.
    notes : tuple of Notice
        What the reader assumed.
    """

    KIND: ClassVar[str] = "Corpus"

    name: str = msgspec.field(name="name")
    labels: pd.DataFrame = msgspec.field(name="labels")
    notes: tuple[Notice, ...] = msgspec.field(name="notes", default=())
