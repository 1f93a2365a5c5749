"""Processing a recording in blocks of samples, so that a long one is never in memory whole."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from spkcore.audio.fbank import FbankConfig, compute_fbank

BlockSource = Callable[[], Iterator[np.ndarray]]
"""Yields a recording's mono float32 samples from its start, each time it is called."""


def concatenate_blocks(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Join float32 arrays into a flat one, without holding them and the result at once."""
    output = bytearray()
    for block in blocks:
        output += block.ravel().data
    return np.frombuffer(output, np.float32)


def compute_streaming_fbank(blocks: Iterable[np.ndarray], config: FbankConfig) -> np.ndarray:
    """Return `compute_fbank` of the concatenated blocks."""
    frame_shift = config.sample_rate * config.frame_shift_ms // 1000

    def iterate_fbanks() -> Iterator[np.ndarray]:
        pending = np.empty(0, np.float32)
        for block in blocks:
            pending = np.concatenate([pending, block], dtype=np.float32)
            fbank = compute_fbank(pending, config)
            pending = pending[len(fbank) * frame_shift :]
            yield fbank

    return concatenate_blocks(iterate_fbanks()).reshape(-1, config.n_mels)


def select_samples(source: BlockSource, frame_mask: np.ndarray, frame_shift: int) -> Iterator[np.ndarray]:
    """Yield the samples of the masked frames. Those after the last frame follow its mask value."""
    position = 0
    for block in source():
        yield block[frame_mask.take(np.arange(position, position + len(block)) // frame_shift, mode="clip")]
        position += len(block)
