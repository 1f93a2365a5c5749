"""Which augmented copies a corpus gets, and how one is made. Importing this module does not import SciPy."""

import zlib

import numpy as np
from msgspec import field

from spkcore.config import Count, Settings

# Values of a label table's `channel` column. They are stored in files.
RANDOM_CHANNEL = "varied"
DISTORTION_CHANNEL = "distorted"
SHARED_CHANNEL = "unfamiliar"  # followed by "-" and the channel's index
PER_RECORDING_CHANNELS = (RANDOM_CHANNEL, DISTORTION_CHANNEL)  # each recording gets its own random parameters

SHARED_CHANNEL_COUNT = 32
MAX_TRAINING_COPY_SECONDS = 10  # from the middle of a recording; more would add time and little variety


class AugmentationConfig(Settings, frozen=True):
    """The copies that are used in addition to each original recording.

    channels               simulated copies of every recording: "tel" or "room"
    speeds                 speed-perturbed training copies that count as new speakers, each through a random channel
    random_crops           a few seconds of each training recording, so that calibration sees short speech
    shared_random_channel  each training recording through a channel that it shares with others, for calibration only
    random_channel         each training recording through its own random channel
    target_speaker_count   if set, only as many of the first `speeds` are used as it takes to reach this many speakers
    microphone_distortion  each training recording through its own low-quality microphone; front ends do not train on it
    """

    channels: tuple[str, ...] = field(name="channels", default=())
    speeds: tuple[float, ...] = field(name="speeds", default=())
    random_crops: bool = field(name="excerpts", default=False)
    shared_random_channel: bool = field(name="unfamiliar", default=False)
    random_channel: bool = field(name="varied", default=False)
    target_speaker_count: Count | None = field(name="enough_speakers", default=None)
    microphone_distortion: bool = field(name="distorted", default=False)


def get_shared_channel_index(recording_id: str) -> int:
    """Return which of the shared random channels a recording goes through."""
    return zlib.crc32(recording_id.encode()) % SHARED_CHANNEL_COUNT


class Augmentation(Settings, frozen=True):
    """One copy of a recording: at `speed`, through a simulated `channel`. The defaults leave it unchanged."""

    channel: str = field(name="channel", default="mic")
    speed: float = field(name="speed", default=1.0)
    seed: int = field(name="seed", default=0)

    def augment_samples(self, samples: np.ndarray, recording_id: str) -> np.ndarray:
        """Return the augmented 16 kHz samples. The random parameters depend only on this object and `recording_id`."""
        if self == Augmentation():
            return samples  # before the imports below, which are slow
        from spkcore.audio.utterance import SAMPLE_RATE
        from spkcore.augmentation import random_channels
        from spkcore.augmentation.channels import SIMULATED_CHANNELS, change_speed

        if self.channel in (*PER_RECORDING_CHANNELS, SHARED_CHANNEL):
            max_length = MAX_TRAINING_COPY_SECONDS * SAMPLE_RATE
            start = max(len(samples) - max_length, 0) // 2
            samples = samples[start : start + max_length]
        if self.channel == SHARED_CHANNEL:
            rng = np.random.default_rng([get_shared_channel_index(recording_id), self.seed])
            return random_channels.apply_random_effects(samples, rng)
        copy_hash = zlib.crc32(f"{recording_id} {self.channel} {self.speed}".encode())
        effects = SIMULATED_CHANNELS | {
            RANDOM_CHANNEL: random_channels.apply_random_channel,
            DISTORTION_CHANNEL: random_channels.apply_microphone_distortion,
        }
        return effects[self.channel](change_speed(samples, self.speed), np.random.default_rng([copy_hash, self.seed]))
