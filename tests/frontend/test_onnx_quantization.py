import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from spkcore.augmentation.config import AugmentationConfig
from spkcore.frontend import onnx_quantization
from spkcore.frontend.onnx_import import OnnxConfig
from spkcore.frontend.onnx_network import Onnx
from spkcore.frontend.onnx_quantization import quantize_network
from spkcore.frontend.speech_data import SpeechData
from spkcore.utils.progress import ignore_progress
from tests.onnx_networks import build_fbank_network, build_residual_network


@pytest.fixture
def speech_fbanks(rng):
    return list(rng.standard_normal((6, 120, 80), np.float32))


def build_frontend(model):
    return Onnx(np.frombuffer(model.SerializeToString(), np.uint8))


def list_8_bit_kernel_shapes(frontend):
    tensors = onnx.load_model_from_string(frontend.graph.tobytes()).graph.initializer
    return [tensor.dims for tensor in tensors if tensor.data_type == tensor.INT8 and len(tensor.dims) == 4]


@pytest.mark.parametrize("input_shape", [("B", "T", 80), (2, 100, 80)])
def test_quantized_network_approximates_original(speech_fbanks, rng, input_shape, capfd, caplog):
    frontend = build_frontend(build_residual_network(input_shape))
    quantized = quantize_network(frontend, speech_fbanks)
    assert list_8_bit_kernel_shapes(quantized) == [[16, 16, 3, 3]]
    speech_fbank = rng.standard_normal((250, 80), np.float32)
    np.testing.assert_allclose(
        quantized.extract_embedding(speech_fbank), frontend.extract_embedding(speech_fbank), 0.05
    )
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


def test_inaccurate_quantization_is_discarded(speech_fbanks):
    speech_fbanks[0] *= 1000  # widens the activations' ranges, until ordinary values round to zero
    frontend = build_frontend(build_residual_network())
    assert quantize_network(frontend, speech_fbanks) is frontend


def test_network_without_convolutions_is_unchanged(speech_fbanks):
    frontend = build_frontend(build_fbank_network())
    assert quantize_network(frontend, speech_fbanks) is frontend


def test_network_that_quantizer_rejects_is_unchanged(speech_fbanks, monkeypatch):
    monkeypatch.setattr(quantization, "quantize_static", lambda *_, **__: 1 / 0)
    frontend = build_frontend(build_residual_network())
    assert quantize_network(frontend, speech_fbanks) is frontend


def test_recipe_setting_selects_precision(demo_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(onnx_quantization, "SAMPLE_SIZE", 8)
    path = tmp_path / "network.onnx"
    onnx.save(build_residual_network(), path)
    config = OnnxConfig(str(path))
    data = SpeechData(demo_corpus, AugmentationConfig(), [config.fbank_config], 0, ignore_progress)
    assert list_8_bit_kernel_shapes(config.train_frontend(data).frontend)
    assert OnnxConfig(str(path), quantize=False).train_frontend(data).frontend.graph.tobytes() == path.read_bytes()
