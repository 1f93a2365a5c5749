"""Small ONNX networks in the forms of real speaker models."""

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper
from sklearn.linear_model import Ridge

from spkcore.audio.utterance import DEFAULT_FBANK, SAMPLE_RATE, Utterance
from spkcore.augmentation.channels import SIMULATED_CHANNELS
from spkcore.corpus.recordings import load_recording

WEIGHTS = np.random.default_rng(1).normal(size=(80, 16)).astype(np.float32)


def build_model(nodes, input_name, input_shape, output_name, weights, metadata):
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info(input_name, TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(output_name, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    return model


def build_fbank_network(input_name="feats", output_name="embs", shape=("B", "T", 80), **metadata):
    """Return a network that computes `compute_reference_embedding`. It expects no particular window."""
    nodes = [
        helper.make_node("MatMul", [input_name, "matrix"], ["projected"]),
        helper.make_node("Relu", ["projected"], ["rectified"]),
        helper.make_node("ReduceMean", ["rectified"], [output_name], axes=[1], keepdims=0),
    ]
    return build_model(nodes, input_name, shape, output_name, {"matrix": WEIGHTS}, metadata)


def compute_reference_embedding(fbank):
    return np.maximum((fbank - fbank.mean(axis=0)) @ WEIGHTS, 0).mean(axis=0)


def build_residual_network(input_shape=("B", "T", 80)):
    """Return a network in WeSpeaker's form: a stem, a residual block with batch normalization, and mean pooling."""
    rng = np.random.default_rng(0)
    nodes = [
        helper.make_node("Constant", [], ["channel_axis"], value_ints=[1]),
        helper.make_node("Unsqueeze", ["feats", "channel_axis"], ["image"]),
        helper.make_node("Conv", ["image", "stem_kernel"], ["stem"], strides=[4, 8]),
        helper.make_node("Conv", ["stem", "block_kernel"], ["block"], pads=[1] * 4),
        helper.make_node("BatchNormalization", ["block", "ones", "zeros", "zeros", "ones"], ["normalized"]),
        helper.make_node("Add", ["normalized", "stem"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["rectified"]),
        helper.make_node("ReduceMean", ["rectified"], ["pooled"], axes=[2]),
        helper.make_node("Flatten", ["pooled"], ["embs"]),
    ]
    weights = {
        "stem_kernel": rng.standard_normal((16, 1, 3, 3)),
        "block_kernel": rng.standard_normal((16, 16, 3, 3)) / 12,
        "ones": np.ones(16),
        "zeros": np.zeros(16),
    }
    return build_model(nodes, "feats", input_shape, "embs", weights, {})


def build_waveform_network(shape):
    """Return a network whose embedding is the peak sample."""
    nodes = [helper.make_node("ReduceMax", ["waveform"], ["peak"], axes=[-1])]
    return build_model(nodes, "waveform", shape, "peak", {}, {})


def fit_speaker_network(corpus):
    """Return a network in WeSpeaker's form that memorizes the speakers of `corpus`, in every simulated channel.

    It is one random hidden layer, mean pooling, and a ridge regression to one-hot speaker codes.
    """
    rng = np.random.default_rng(0)
    hidden_weights = rng.standard_normal((80, 1024), np.float32)
    pooled = []
    for row in corpus.labels.itertuples():
        samples = load_recording(row, SAMPLE_RATE).samples
        for simulate_channel in SIMULATED_CHANNELS.values():
            fbank = Utterance(simulate_channel(samples, rng), row.id).compute_speech_fbank(DEFAULT_FBANK)
            fbank = fbank.astype(np.float32)
            pooled.append(np.maximum((fbank - fbank.mean(axis=0)) @ hidden_weights, 0).mean(axis=0))
    codes = pd.get_dummies(corpus.labels["speaker"].repeat(len(SIMULATED_CHANNELS))).to_numpy(float)
    ridge = Ridge(1.0).fit(np.array(pooled, float), codes - codes.mean(axis=0))
    nodes = [
        helper.make_node("MatMul", ["feats", "hidden"], ["projected"]),
        helper.make_node("Relu", ["projected"], ["rectified"]),
        helper.make_node("ReduceMean", ["rectified"], ["pooled"], axes=[1], keepdims=0),
        helper.make_node("Gemm", ["pooled", "coefficients", "intercept"], ["embs"]),
    ]
    weights = {"hidden": hidden_weights, "coefficients": ridge.coef_.T, "intercept": ridge.intercept_}
    return build_model(nodes, "feats", ("B", "T", 80), "embs", weights, {})
