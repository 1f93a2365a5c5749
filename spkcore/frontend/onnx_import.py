"""Reading a speaker network as WeSpeaker, 3D-Speaker, sherpa-onnx or a ReDimNet conversion exports it."""

from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import field

from spkcore.audio.fbank import FbankConfig
from spkcore.audio.utterance import DEFAULT_FBANK
from spkcore.frontend.base import FrontendConfig, FrontendFitResult
from spkcore.frontend.onnx_network import FeatureType, Onnx
from spkcore.frontend.onnx_quantization import quantize_frontend
from spkcore.frontend.weights import find_local_path, list_weights_files, resolve_weights_file
from spkcore.utils.errors import InputError
from spkcore.utils.limits import check_limit
from spkcore.utils.text import format_truncated_list

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData

WESPEAKER_REPOSITORY = "Wespeaker/wespeaker-voxceleb-resnet34-LM"
WESPEAKER_FILE = "voxceleb_resnet34_LM.onnx"
EMBEDDING_OUTPUT_NAMES = ("embs", "embedding")
FRAMEWORK_WINDOWS: dict[str, FeatureType] = {"wespeaker": "hamming", "3d-speaker": "povey"}
INPUT_NAME_WINDOWS: dict[str, FeatureType] = {"feature": "povey", "x": "povey"}  # where metadata names no framework
SAMPLE_RATES = ("8000", "16000")
MAX_MEL_COUNT = 128
MAX_NETWORK_BYTES = 2_000_000_000  # a protocol buffer holds under 2 GiB
PROBE_FRAME_COUNTS = (100, 230)


class OnnxConfig(FrontendConfig, frozen=True, tag="onnx"):
    """`model` is an .onnx file, a directory or a huggingface.co repository.

    `file_name` selects among several networks. By default it is WeSpeaker's ResNet34, or else the only .onnx file.
    With `quantize`, its 2-D convolutions run in 8 bits, if that barely changes the training speech's embeddings.
    """

    model: str = field(name="model", default=WESPEAKER_REPOSITORY)
    file_name: str = field(name="file", default=WESPEAKER_FILE)
    quantize: bool = field(name="quantize", default=True)

    @property
    def fbank_config(self) -> FbankConfig:
        return self._read_frontend().fbank_config

    def check_requirements(self) -> None:
        self.load_frontend()

    def compute_cache_key(self) -> tuple[Onnx, bool]:
        return self._read_frontend(), self.quantize

    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        frontend = self._read_frontend()
        return FrontendFitResult(quantize_frontend(frontend, data) if self.quantize else frontend)

    def load_frontend(self) -> Onnx:
        """Read the network, and check that it gives one embedding, of one dimension, for speech of any duration."""
        frontend = self._read_frontend()
        rng = np.random.default_rng(0)
        probes = [
            rng.standard_normal((count, frontend.fbank_config.n_mels), np.float32) for count in PROBE_FRAME_COUNTS
        ]
        if len({len(frontend.extract_embedding(probe)) for probe in probes}) > 1:
            raise InputError(f"{self.model} is not a speaker network: its output grows with the duration.")
        return frontend

    def _read_frontend(self) -> Onnx:
        path = find_local_path(self.model)
        if path and path.is_file():
            return _read_network(str(path.parent), PurePosixPath(path.name))
        return _read_network(self.model, PurePosixPath(self._select_file_name()))

    def _select_file_name(self) -> str:
        if self.model == WESPEAKER_REPOSITORY or self.file_name != WESPEAKER_FILE:
            return self.file_name
        names = list_weights_files(self.model, ".onnx")
        if not names:
            raise InputError(f"{self.model} holds no .onnx file.")
        if len(names) > 1 and WESPEAKER_FILE not in names:
            raise InputError(
                f"{self.model} holds {len(names)} networks ({format_truncated_list(names)}): "
                "give one's path, or its name as `--file`."
            )
        return WESPEAKER_FILE if WESPEAKER_FILE in names else names[0]


def _read_network(location: str, relative_path: PurePosixPath) -> Onnx:
    """Read a network of the directory or repository `location`, and infer its features from its graph."""
    import onnx
    from google.protobuf.message import DecodeError

    name = relative_path.name
    content = _read_bytes(resolve_weights_file(location, str(relative_path)))
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        is_pointer = content.startswith(b"version https://git-lfs")
        raise InputError(f"{name} is {'a Git LFS pointer, not' if is_pointer else 'not'} an ONNX network.")
    if _inline_external_weights(model, location, relative_path):
        content = model.SerializeToString()
    metadata = {entry.key: entry.value.strip().lower() for entry in model.metadata_props}
    sample_rate = _parse_sample_rate(metadata, name)
    feature_type, n_mels = _infer_features(model.graph, metadata, name)
    output_name = _select_output_name(model.graph, name)
    return Onnx(np.frombuffer(content, np.uint8), feature_type, sample_rate, n_mels, output_name)


def _read_bytes(path: Path, offset: int = 0, length: int = -1) -> bytes:
    try:
        check_limit(path.stat().st_size, MAX_NETWORK_BYTES, path.name, "bytes")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _inline_external_weights(model: Any, location: str, model_path: PurePosixPath) -> bool:
    """Copy into `model` the weights that it keeps in other files, and return whether there were any.

    onnx's own loader refuses symbolic links, of which a downloaded repository consists.
    """
    from onnx.external_data_helper import ExternalDataInfo, uses_external_data

    constants = [attribute.t for node in model.graph.node for attribute in node.attribute if attribute.HasField("t")]
    tensors = [tensor for tensor in (*model.graph.initializer, *constants) if uses_external_data(tensor)]
    paths: dict[str, Path] = {}
    for tensor in tensors:
        source = ExternalDataInfo(tensor)
        relative_path = PureWindowsPath(source.location)  # recognizes both separators
        if relative_path.anchor or ".." in relative_path.parts:
            raise InputError(f"{model_path.name} takes weights from {source.location!r}, outside its directory.")
        if source.location not in paths:
            paths[source.location] = resolve_weights_file(location, str(model_path.parent / relative_path.as_posix()))
        tensor.raw_data = _read_bytes(paths[source.location], source.offset or 0, source.length or -1)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return bool(tensors)


def _parse_sample_rate(metadata: dict[str, str], name: str) -> int:
    sample_rate = metadata.get("sample_rate", str(DEFAULT_FBANK.sample_rate)).removesuffix(".0")
    if sample_rate not in SAMPLE_RATES:
        raise InputError(f"The sample_rate of {name} must be {' or '.join(SAMPLE_RATES)}, got {sample_rate!r}.")
    return int(sample_rate)


def _infer_features(graph: Any, metadata: dict[str, str], name: str) -> tuple[FeatureType, int]:
    """Return the feature type and the number of mel bands, from the input's shape and name and the metadata."""
    weight_names = {tensor.name for tensor in graph.initializer}  # old exports list them as inputs too
    inputs = [graph_input for graph_input in graph.input if graph_input.name not in weight_names]
    if len(inputs) != 1:
        input_names = format_truncated_list([graph_input.name for graph_input in inputs])
        raise InputError(f"{name} must have one input, filter banks or a waveform, got {len(inputs)}: {input_names}.")
    shape = [size.dim_value if size.dim_value > 0 else None for size in inputs[0].type.tensor_type.shape.dim]
    has_one_channel = len(shape) in (1, 2) or (len(shape) == 3 and shape[1] == 1)
    if has_one_channel and (shape[-1] is None or shape[-1] > MAX_MEL_COUNT):
        return "waveform", DEFAULT_FBANK.n_mels

    # A fixed middle axis before a free last one holds the bands of a spectrogram that is not Kaldi's.
    n_mels = (shape[2] or (None if shape[1] else DEFAULT_FBANK.n_mels)) if len(shape) == 3 else None
    if n_mels is None or n_mels > MAX_MEL_COUNT:
        sizes = ", ".join(str(size or "any") for size in shape)
        raise InputError(f"The input of {name} must be [batch, frames, bands] or [batch, samples], got [{sizes}].")
    normalization = metadata.get("feature_normalize_type") or "global-mean"
    if normalization != "global-mean":
        raise InputError(f"The feature_normalize_type of {name} must be 'global-mean', got {normalization!r}.")
    window = FRAMEWORK_WINDOWS.get(metadata.get("framework", "")) or INPUT_NAME_WINDOWS.get(inputs[0].name, "hamming")
    return window, n_mels


def _select_output_name(graph: Any, name: str) -> str:
    output_names = [output.name for output in graph.output]
    candidates = [candidate for candidate in EMBEDDING_OUTPUT_NAMES if candidate in output_names]
    if not candidates and len(output_names) > 1:
        raise InputError(
            f"{name} must have one output, or one called embs or embedding, got {format_truncated_list(output_names)}."
        )
    return (candidates or output_names)[0]
