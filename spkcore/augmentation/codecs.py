"""Round trips through lossy codecs."""

import io
from typing import Any, NamedTuple

import av
import numpy as np

from spkcore.audio.decode import decode_audio
from spkcore.audio.utterance import SAMPLE_RATE


class CodecRange(NamedTuple):
    """An FFmpeg encoder, and the bit rates at which training uses it."""

    codec: str
    min_bit_rate: int
    max_bit_rate: int


TRAINING_CODECS = [
    CodecRange("libmp3lame", 16_000, 32_000),
    CodecRange("aac", 12_000, 24_000),
    CodecRange("libopus", 6_000, 12_000),
]
FAST_ENCODER_OPTIONS = {"libopus": {"compression_level": "0"}, "aac": {"aac_coder": "fast"}}


def apply_codec(samples: np.ndarray, codec: str, bit_rate: int, container_format: str = "matroska") -> np.ndarray:
    """Encode 16 kHz samples with the FFmpeg encoder `codec` at `bit_rate` bits per second, and decode them."""
    file = io.BytesIO()
    with av.open(file, "w", container_format) as container:
        options = dict(FAST_ENCODER_OPTIONS.get(codec, {}))
        stream: Any = container.add_stream(codec, SAMPLE_RATE, options, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return decode_audio(file.getvalue(), SAMPLE_RATE).samples


def apply_random_codec(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply MP3, AAC or Opus at a bit rate with audible artifacts."""
    codec, min_bit_rate, max_bit_rate = TRAINING_CODECS[rng.integers(len(TRAINING_CODECS))]
    bit_rates = [min_bit_rate, (min_bit_rate + max_bit_rate) // 2, max_bit_rate]
    return apply_codec(samples, codec, int(rng.choice(bit_rates, p=[0.5, 0.3, 0.2])))
