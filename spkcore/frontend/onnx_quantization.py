"""Post-training quantization of a speaker network's 2-D convolutions, which take most of a ResNet's time."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from spkcore.frontend.onnx_network import Onnx
from spkcore.utils.linalg import normalize_length

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData

SAMPLE_SIZE = 64  # utterances: half set the activations' ranges, and half check the result
SAMPLE_FRAMES = 300  # of each utterance
MIN_MEAN_COSINE = 0.99  # between the quantized and the original network's embeddings
MIN_INPUT_CHANNELS = 16  # excludes the first layer and depthwise ones, which are cheap and sensitive to rounding
FUSED_OPERATORS = ("Add", "Relu", "Clip")  # quantized after a convolution, so that its output stays in 8 bits


def quantize_frontend(frontend: Onnx, data: "SpeechData") -> Onnx:
    """Return `quantize_network` for a seeded sample of the training speech."""
    speech_fbanks = data.iterate_speech(frontend.fbank_config, data.sample_rows(data.training_mask, SAMPLE_SIZE))
    data.progress("Quantizing the network", 0, 1)
    frontend = quantize_network(frontend, [speech_fbank[:SAMPLE_FRAMES].copy() for speech_fbank in speech_fbanks])
    data.progress("Quantizing the network", 1, 1)
    return frontend


def quantize_network(frontend: Onnx, speech_fbanks: Sequence[np.ndarray]) -> Onnx:
    """Return `frontend` with 8-bit convolutions, or itself if it has none to quantize or they are too inaccurate."""
    range_fbanks, check_fbanks = speech_fbanks[::2], speech_fbanks[1::2]
    try:
        graph = _quantize_graph(frontend, range_fbanks)
        if graph is None:
            return frontend
        quantized = replace(frontend, graph=np.frombuffer(graph, np.uint8))
        actual = quantized.extract_embeddings(check_fbanks)
    except Exception:  # the quantizer does not support every graph, and its errors have no other common base class
        return frontend
    expected = frontend.extract_embeddings(check_fbanks)
    cosines = (normalize_length(actual, 1) * normalize_length(expected, 1)).sum(axis=1)
    return quantized if cosines.mean() >= MIN_MEAN_COSINE else frontend


def _quantize_graph(frontend: Onnx, speech_fbanks: Sequence[np.ndarray]) -> bytes | None:
    """Return the quantized ONNX file, or None if no node qualifies."""
    import onnx
    from onnxruntime import quantization

    feeds = (feed for speech_fbank in speech_fbanks for feed in frontend.build_feeds(speech_fbank))
    with tempfile.TemporaryDirectory() as directory:
        source_path, path = Path(directory, "source.onnx"), Path(directory, "network.onnx")
        source_path.write_bytes(frontend.graph.data)
        quantization.quant_pre_process(source_path, path, skip_symbolic_shape=True)  # folds batch normalization
        model = onnx.load(path)
        for index, node in enumerate(model.graph.node):  # nodes are selected by name, which is optional in a file
            node.name = f"node{index}"
        node_names = _select_nodes(model.graph)
        if not node_names:
            return None
        onnx.save(model, source_path)
        quantization.quantize_static(
            source_path,
            path,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=["Conv", *FUSED_OPERATORS],
            nodes_to_quantize=node_names,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # 7-bit weights, because 8-bit products saturate on x86 processors without VNNI
        )
        return path.read_bytes()


def _select_nodes(graph: Any) -> list[str]:
    """Return the names of the 2-D convolutions to quantize, and of the FUSED_OPERATORS that follow them."""
    weight_shapes = {tensor.name: tensor.dims for tensor in graph.initializer if tensor.data_type == tensor.FLOAT}
    quantized_outputs: set[str] = set()
    node_names = []
    for node in graph.node:
        if node.op_type == "Conv":
            shape = weight_shapes.get(node.input[1], ())
            is_selected = len(shape) == 4 and shape[1] >= MIN_INPUT_CHANNELS
        else:
            is_selected = node.op_type in FUSED_OPERATORS and not quantized_outputs.isdisjoint(node.input)
        if is_selected:
            quantized_outputs.update(node.output)
            node_names.append(node.name)
    return node_names
