"""Decoding the recordings of a corpus."""

import math
from typing import Any

from spkcore.audio.decode import DecodedAudio, decode_audio


def load_recording(row: Any, sample_rate: int, name: str | None = None) -> DecodedAudio:
    """Decode the segment and the side that one row of `corpus.labels.itertuples()` describes.

    `name` replaces the path in error messages.
    """
    side = None if row.side < 0 else int(row.side)
    end = None if math.isnan(row.end) else float(row.end)
    resample_rate = int(getattr(row, "resample_rate", 0)) or None
    return decode_audio(
        row.path, sample_rate, name=name, side=side, start=float(row.start), end=end, resample_rate=resample_rate
    )
