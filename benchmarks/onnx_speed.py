"""`spkcore embed` with an ONNX network, against a plain ONNX Runtime loop over the same files and cores.

    python benchmarks/onnx_speed.py CORPUS NETWORK [COUNT ...]

CORPUS has labelled train and eval splits. NETWORK is an .onnx file that takes filter banks of any length, or resnet34
for WeSpeaker's architecture with random weights, whose EERs mean nothing. Each COUNT is a number of eval recordings.
"""

import argparse
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from measure import SPKCORE_COMMAND, measure_command, print_measurement
from onnx import TensorProto, helper, numpy_helper
from scale import export_wav_files

from spkcore.corpus.read import read_recordings
from spkcore.corpus.trials import build_trials
from spkcore.frontend.onnx_import import OnnxConfig
from spkcore.io.embeddings import read_vectors
from spkcore.metrics.detection import compute_eer
from spkcore.scoring.scorer import score_cosine
from spkcore.system.pretrained import select_recordings

TRAINING_SPEAKERS = 12
TRAINING_RECORDINGS = 48
RESNET34_STAGES = ((32, 3), (64, 4), (128, 6), (256, 3))  # channels and residual blocks

PLAIN_LOOP_SCRIPT = """
import os, pickle, sys, numpy as np, onnxruntime, soundfile
from spkcore.audio.fbank import compute_fbank

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = len(os.sched_getaffinity(0))
session = onnxruntime.InferenceSession(sys.argv[1], options)
fbank_config, output_name, paths = pickle.load(open("arguments.pickle", "rb"))
embeddings = []
for path in paths:
    fbank = compute_fbank(soundfile.read(path, dtype="float32")[0], fbank_config)
    inputs = {session.get_inputs()[0].name: (fbank - fbank.mean(axis=0))[None]}
    embeddings.append(session.run([output_name], inputs)[0][0])
np.save("loop.npy", embeddings)
"""


def build_resnet34() -> onnx.ModelProto:
    """Return the convolutions of WeSpeaker's ResNet34, with random weights and mean pooling."""
    rng = np.random.default_rng(0)
    nodes = []
    weights = []

    def add_node(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"output{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def add_convolution(source: str, input_count: int, output_count: int, size: int = 3, stride: int = 1) -> str:
        kernel = rng.standard_normal((output_count, input_count, size, size), np.float32) / (size * input_count**0.5)
        weights.append(numpy_helper.from_array(kernel, f"kernel{len(weights)}"))
        return add_node("Conv", source, weights[-1].name, strides=[stride] * 2, pads=[size // 2] * 4)

    image = add_node("Unsqueeze", add_node("Transpose", "feats", perm=[0, 2, 1]), add_node("Constant", value_ints=[1]))
    input_count = RESNET34_STAGES[0][0]
    output = add_node("Relu", add_convolution(image, 1, input_count))
    for channel_count, block_count in RESNET34_STAGES:
        for _ in range(block_count):
            stride = channel_count // input_count
            hidden = add_node("Relu", add_convolution(output, input_count, channel_count, stride=stride))
            shortcut = output if stride == 1 else add_convolution(output, input_count, channel_count, 1, stride)
            output = add_node("Relu", add_node("Add", add_convolution(hidden, channel_count, channel_count), shortcut))
            input_count = channel_count
    output = add_node("Flatten", add_node("GlobalAveragePool", output))
    graph_input = helper.make_tensor_value_info("feats", TensorProto.FLOAT, ["batch", "frames", 80])
    graph_output = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "resnet34", [graph_input], [graph_output], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)


def compute_cosine_eer(embeddings: np.ndarray, labels: pd.DataFrame) -> float:
    trials = build_trials(labels)
    scores = score_cosine(embeddings, embeddings, trials.enroll_indices, trials.test_indices)
    return compute_eer(scores, trials.is_target)


def train_model(labels: pd.DataFrame, network_path: Path, work_directory: Path) -> None:
    """Write model.spk. Like an installation, this quantizes and calibrates, but it takes fewer recordings."""
    rows = select_recordings(labels.query("split == 'train'"))
    rows = rows[rows["speaker"].isin(rows["speaker"].unique()[:TRAINING_SPEAKERS])]
    rows = rows.groupby("speaker").head(TRAINING_RECORDINGS // TRAINING_SPEAKERS)
    rows[["path", "speaker"]].assign(split="train", end=5).to_csv(work_directory / "train.csv", index=False)
    options = ["--recipe", "wespeaker", "--weights", network_path, "-o", "model.spk"]
    measure_command([*SPKCORE_COMMAND, "train", "train.csv", *options], 2, work_directory)


def compare_with_loop(recordings: pd.DataFrame, network_path: Path, core_count: int, work_directory: Path) -> None:
    export_wav_files(recordings, work_directory, "mic")
    manifest = recordings[["id", "speaker", "session", "sex"]].assign(path=recordings["id"] + "-mic.wav")
    manifest.to_csv(work_directory / "eval.csv", index=False)
    frontend = OnnxConfig(str(network_path)).load_frontend()
    loop_arguments = frontend.fbank_config, frontend.output_name, manifest["path"].tolist()
    (work_directory / "arguments.pickle").write_bytes(pickle.dumps(loop_arguments))

    loop = measure_command([sys.executable, "-c", PLAIN_LOOP_SCRIPT, network_path], core_count, work_directory)
    options = ["--model", "model.spk", "--frontend", "onnx", "-o", "vectors.spk"]
    embed = measure_command([*SPKCORE_COMMAND, "embed", "eval.csv", *options], core_count, work_directory)
    vector_set = read_vectors(work_directory / "vectors.spk")
    row_indices = pd.Index(manifest["id"]).get_indexer(vector_set.labels["id"])
    loop_embeddings = np.load(work_directory / "loop.npy")[row_indices]
    embed = embed._replace(details={"eer": compute_cosine_eer(vector_set.vectors, vector_set.labels)})
    loop = loop._replace(details={"eer": compute_cosine_eer(loop_embeddings, vector_set.labels)})
    print_measurement(f"Embedding {len(manifest):,} recordings", embed, loop, "ONNX Runtime loop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus_path", type=Path, metavar="CORPUS")
    parser.add_argument("network", metavar="NETWORK")
    parser.add_argument("recording_counts", type=int, nargs="*", default=[40, 400], metavar="COUNT")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    labels = read_recordings(options.corpus_path.absolute()).labels
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        network_path = Path(options.network).absolute()
        if options.network == "resnet34":
            network_path = work_directory / "resnet34.onnx"
            onnx.save(build_resnet34(), network_path)
        train_model(labels, network_path, work_directory)
        for count in options.recording_counts:
            recordings = labels.query("split == 'eval'").sample(count, random_state=0)
            compare_with_loop(recordings, network_path, options.cores, work_directory)


if __name__ == "__main__":
    main()
