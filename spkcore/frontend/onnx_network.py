"""A front end that runs a speaker network in ONNX form. `onnx_import` creates one from a user's export."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from cachetools import LRUCache, cached
from msgspec import field

from spkcore.audio.fbank import INT16_SCALE, FbankConfig, PoveyFbankConfig, WaveformConfig
from spkcore.audio.utterance import DEFAULT_FBANK
from spkcore.frontend.base import Frontend, split_into_chunks
from spkcore.storage.archive import compute_digest
from spkcore.utils.errors import InputError
from spkcore.utils.parallel import ExecutionMode

FeatureType = Literal["hamming", "povey", "waveform"]
INPUT_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
MAX_CACHED_SESSIONS = 2


@cached(LRUCache(MAX_CACHED_SESSIONS), key=compute_digest, condition=threading.Condition())
def _load_session(graph: np.ndarray) -> Any:
    """Optimizing a graph can take a second, so the threads and the successive tasks of a process share its session."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # one recording on each core is faster than all cores on one recording
    options.enable_mem_pattern = False  # a pattern serves only one input length
    options.log_severity_level = 4  # fatal errors only
    return onnxruntime.InferenceSession(graph.tobytes(), options, providers=["CPUExecutionProvider"])


class Onnx(Frontend, frozen=True, eq=False, tag="onnx"):
    """A network from speech to an embedding. The defaults describe WeSpeaker's exports.

    Attributes
    ----------
    graph
        The bytes of an ONNX file that includes its weights.
    feature_type
        "hamming" or "povey" for an input [batch, frames, `n_mels`] of Kaldi's filter banks with that window, less
        each band's mean. "waveform" for an input [batch, samples] in [-1, 1].
    """

    execution_mode: ClassVar[ExecutionMode] = "threads"  # they share one session, which releases the GIL
    min_task_size: ClassVar[int] = 1

    graph: np.ndarray = field(name="graph")
    feature_type: FeatureType = field(name="feature_type", default="hamming")
    sample_rate: int = field(name="sample_rate", default=DEFAULT_FBANK.sample_rate)
    n_mels: int = field(name="n_mels", default=DEFAULT_FBANK.n_mels)
    output_name: str = field(name="output_name", default="embs")

    @property
    def fbank_config(self) -> FbankConfig:
        if self.feature_type == "waveform":
            return WaveformConfig(self.sample_rate, n_mels=self.sample_rate * DEFAULT_FBANK.frame_shift_ms // 1000)
        config_type = PoveyFbankConfig if self.feature_type == "povey" else FbankConfig
        return config_type(self.sample_rate, n_mels=self.n_mels, high_frequency=self.sample_rate // 2)

    def describe_input(self) -> str:
        if self.feature_type == "waveform":
            return f"a waveform in [-1, 1] at {self.sample_rate} Hz"
        window = self.feature_type.title()
        return f"{self.n_mels} mean-normalised Kaldi filter banks at {self.sample_rate} Hz, with a {window} window"

    @cached_property
    def _session(self) -> Any:
        return _load_session(self.graph)

    def extract_embedding(self, speech_fbank: np.ndarray) -> np.ndarray:
        try:
            embeddings = np.stack(
                [self._run_network(feed) for feed in self.build_feeds(speech_fbank)], dtype=np.float32
            )
        except Exception as error:  # ONNX Runtime's errors have no other common base class
            raise InputError(f"ONNX Runtime cannot run the network: {' '.join(str(error).split())[:300]}") from None
        if not np.isfinite(embeddings).all():
            raise InputError("The ONNX network gives an embedding that is not finite.")
        return embeddings.mean(axis=0)

    def build_feeds(self, speech_fbank: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
        """Yield the network's input for each segment, which is repeated to fill a batch of fixed size."""
        [graph_input] = self._session.get_inputs()
        for segment in self._split_into_segments(speech_fbank, graph_input.shape):
            batch_shape = [size if isinstance(size, int) else 1 for size in graph_input.shape[: -segment.ndim]]
            batch = np.broadcast_to(segment, (*batch_shape, *segment.shape))
            yield {graph_input.name: batch.astype(INPUT_DTYPES[graph_input.type], "C")}

    def _split_into_segments(self, frames: np.ndarray, input_shape: list[Any]) -> list[np.ndarray]:
        """Return the network's inputs, without batch axes. An int in `input_shape` is a size that the graph fixes."""
        is_waveform = self.feature_type == "waveform"
        sequence = frames.ravel() / INT16_SCALE if is_waveform else frames
        fixed_length = input_shape[-sequence.ndim] if input_shape else None
        if isinstance(fixed_length, int):
            segments = _split_into_windows(sequence, fixed_length)
        else:
            segments = np.array_split(sequence, len(split_into_chunks(frames)))
        return segments if is_waveform else [segment - segment.mean(axis=0) for segment in segments]

    def _run_network(self, feed: dict[str, np.ndarray]) -> np.ndarray:
        """Return the embedding of the batch's first segment."""
        [batch] = feed.values()
        [output] = self._session.run([self.output_name], feed)
        segment_axis_count = 1 if self.feature_type == "waveform" else 2
        return output.reshape(math.prod(batch.shape[:-segment_axis_count]), -1)[0]


def _split_into_windows(sequence: np.ndarray, length: int) -> list[np.ndarray]:
    """Return the fewest evenly spaced windows of `length` rows that cover `sequence`. A shorter one is repeated."""
    starts = np.linspace(0, max(len(sequence) - length, 0), math.ceil(len(sequence) / length)).round().astype(int)
    return [sequence.take(np.arange(start, start + length), axis=0, mode="wrap") for start in starts]
