import numpy as np
import onnx
import pytest
import soxr
from numpy.testing import assert_allclose
from onnx import TensorProto, helper

from spkcore.audio.fbank import build_mel_filterbank
from spkcore.audio.synthetic import SyntheticSpeaker, synthesize_speech
from spkcore.audio.utterance import Utterance
from spkcore.frontend.onnx_import import WESPEAKER_FILE, WESPEAKER_REPOSITORY, OnnxConfig
from spkcore.frontend.onnx_network import Onnx
from spkcore.utils.errors import InputError
from tests.onnx_networks import build_fbank_network, build_model, build_waveform_network, compute_reference_embedding

pytestmark = pytest.mark.usefixtures("download_server")  # so that no location reaches the real hub


@pytest.fixture(scope="module")
def utterance():
    rng = np.random.default_rng(0)
    return Utterance(synthesize_speech(SyntheticSpeaker.sample_speaker(rng, "f"), 3, rng), "speech")


@pytest.fixture
def load_network(tmp_path):
    def save_and_load(model):
        onnx.save(model, tmp_path / "network.onnx")
        return OnnxConfig(str(tmp_path / "network.onnx")).load_frontend()

    return save_and_load


def embed_utterance(frontend, utterance):
    return frontend.extract_embeddings([utterance.compute_speech_fbank(frontend.fbank_config)])[0]


def compute_reference_fbank(samples, config, window_name):
    """Kaldi's filter banks, one frame at a time."""
    length = config.sample_rate // 40
    cosine = np.cos(2 * np.pi * np.arange(length) / (length - 1))
    window = {"hamming": 0.54 - 0.46 * cosine, "povey": (0.5 - 0.5 * cosine) ** 0.85}[window_name]
    n_fft = 512 * config.sample_rate // 16000
    rows = []
    for start in range(0, len(samples) - length + 1, config.sample_rate // 100):
        frame = 32768 * samples[start : start + length].astype(float)
        frame -= frame.mean()
        frame -= 0.97 * np.r_[frame[0], frame[:-1]]
        rows.append(np.abs(np.fft.rfft(frame * window, n_fft)) ** 2 @ build_mel_filterbank(config, n_fft))
    return np.log(np.maximum(rows, np.finfo(np.float32).eps))


@pytest.mark.parametrize(
    ("input_name", "output_name", "metadata", "window_name", "sample_rate"),
    [
        ("feats", "embs", {}, "hamming", 16000),
        ("feature", "embedding", {}, "povey", 16000),
        ("x", "embedding", {"framework": "3d-speaker", "feature_normalize_type": "global-mean"}, "povey", 16000),
        ("x", "embedding", {"framework": "wespeaker", "normalize_samples": "0"}, "hamming", 16000),
        ("feats", "embs", {"framework": "wespeaker", "sample_rate": "8000"}, "hamming", 8000),
    ],
)
def test_export_receives_its_features(
    load_network, utterance, input_name, output_name, metadata, window_name, sample_rate
):
    frontend = load_network(build_fbank_network(input_name, output_name, **metadata))
    config = frontend.fbank_config
    assert (config.sample_rate, config.high_frequency) == (sample_rate, sample_rate // 2)
    fbank = compute_reference_fbank(soxr.resample(utterance.samples, 16000, sample_rate), config, window_name)
    expected = compute_reference_embedding(fbank[utterance.speech_mask])
    assert_allclose(embed_utterance(frontend, utterance), expected, rtol=1e-3)


def test_graph_alone_gives_wespeaker_frontend(rng):
    frontend = Onnx(np.frombuffer(build_fbank_network().SerializeToString(), np.uint8))
    fbank = rng.normal(15, 2, (3101, 80)).astype(np.float32)
    expected = np.mean([compute_reference_embedding(chunk) for chunk in (fbank[:1551], fbank[1551:])], axis=0)
    assert_allclose(frontend.extract_embedding(fbank), expected, rtol=1e-4)


@pytest.mark.parametrize("batch_size", ["B", 1, 4])
def test_fixed_frame_count_covers_all_speech(load_network, speech_fbank, batch_size):
    frontend = load_network(build_fbank_network(shape=(batch_size, 150, 80)))
    expected = np.mean(
        [compute_reference_embedding(speech_fbank[:150]), compute_reference_embedding(speech_fbank[51:])], 0
    )
    assert_allclose(frontend.extract_embedding(speech_fbank), expected, rtol=1e-4)
    short_fbank = speech_fbank[:75]
    assert_allclose(frontend.extract_embedding(short_fbank), compute_reference_embedding(short_fbank), rtol=1e-4)


@pytest.mark.parametrize("shape", [("B", "N"), ("B", 1, "N"), (1, 64000), ("N",)])
def test_waveform_network_receives_unit_range_samples(load_network, utterance, shape):
    frontend = load_network(build_waveform_network(shape))
    assert_allclose(embed_utterance(frontend, utterance), [utterance.samples.max()], rtol=1e-3)


@pytest.mark.parametrize("source", ["file", "directory", "repository", "url"])
def test_external_weights_are_stored_in_frontend(download_server, speech_fbank, tmp_path, source):
    path = tmp_path / "voxceleb_CAM++_LM.onnx"
    onnx.save(build_fbank_network(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    download_server.add_repository(
        "owner/name", {f"onnx/{file.name}": file.read_bytes() for file in tmp_path.iterdir()}
    )
    locations = {
        "file": path,
        "directory": tmp_path,
        "repository": "owner/name",
        "url": "https://huggingface.co/owner/name",
    }
    frontend = OnnxConfig(str(locations[source])).load_frontend()
    (tmp_path / "weights.bin").unlink()
    embedding = Onnx(frontend.graph).extract_embedding(speech_fbank)
    assert_allclose(embedding, compute_reference_embedding(speech_fbank), rtol=1e-4)
    with pytest.raises(InputError, match=r"holds no weights\.bin"):
        OnnxConfig(str(path)).load_frontend()


def test_external_weights_outside_directory_are_refused(tmp_path):
    model = build_fbank_network()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../weights.bin")
    (tmp_path / "network.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its directory"):
        OnnxConfig(str(tmp_path)).load_frontend()


def test_file_name_selects_among_networks(download_server):
    files = {f"{name}.onnx": build_fbank_network(output_name=name).SerializeToString() for name in ("a", "b")}
    download_server.add_repository("owner/name", files)
    with pytest.raises(InputError, match=r"2 networks \('a.onnx', 'b.onnx'\)"):
        OnnxConfig("owner/name").load_frontend()
    assert OnnxConfig("owner/name", "b.onnx").load_frontend().output_name == "b"


def test_unusable_location_names_cause(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.onnx").write_text("not a network")
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    causes = {
        tmp_path / "empty": r"holds no \.onnx file",
        tmp_path / "text.onnx": "is not an ONNX network",
        tmp_path / "pointer.onnx": "Git LFS pointer",
        "models/missing.onnx": "is not a file, a directory or a repository",
        "owner/missing": "status 404",
        WESPEAKER_REPOSITORY: f"{WESPEAKER_FILE} could not be downloaded .* status 404",
    }
    for location, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            OnnxConfig(str(location)).load_frontend()


def build_two_input_network():
    model = build_fbank_network()
    model.graph.input.append(helper.make_tensor_value_info("length", TensorProto.INT64, ["B"]))
    return model


def build_single_node_network(operator):
    return build_model([helper.make_node(operator, ["feats"], ["embs"])], "feats", ("B", "T", 80), "embs", {}, {})


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (build_fbank_network(sample_rate="44100"), "sample_rate .* got '44100'"),
        (build_fbank_network(feature_normalize_type="per_feature"), "got 'per_feature'"),
        (build_fbank_network(shape=("B", 80, "T")), r"got \[any, 80, any\]"),
        (build_fbank_network(shape=("T", 80)), r"got \[any, 80\]"),
        (build_fbank_network(shape=("B", "T", 64)), "cannot run the network"),
        (build_two_input_network(), "got 2: 'feats', 'length'"),
        (build_single_node_network("Relu"), "grows with the duration"),
        (build_single_node_network("Log"), "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_network_names_cause(load_network, model, cause):
    with pytest.raises(InputError, match=cause):
        load_network(model)
