import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import save_file
from scipy.special import erf

from spkcore.frontend.whisper import WhisperConfig, _apply_convolution
from spkcore.utils.errors import InputError


def test_check_requirements_rejects_invalid_weights(tmp_path):
    (tmp_path / "text").write_text("not a model")
    for location in (tmp_path / "text", tmp_path):
        with pytest.raises(InputError):
            WhisperConfig(str(location)).check_requirements()


def test_whisper_convolutions_match_reference_loop(speech_fbank, rng, tmp_path):
    shapes = {"conv1.weight": (6, 80, 3), "conv1.bias": (6,), "conv2.weight": (6, 6, 3), "conv2.bias": (6,)}
    weights = {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file({f"model.encoder.{name}": value for name, value in weights.items()}, tmp_path / "model.safetensors")
    actual = expected = speech_fbank[:20] / 10 - 1.5
    layers = WhisperConfig(str(tmp_path))._load_layers()
    for name, stride, layer in zip(("conv1", "conv2"), (1, 2), layers, strict=True):
        padded = np.pad(expected, [(1, 1), (0, 0)])
        windows = [padded[t : t + 3] for t in range(0, len(expected), stride)]
        linear = np.array([np.einsum("oit,ti->o", weights[f"{name}.weight"], window) for window in windows])
        linear += weights[f"{name}.bias"]
        expected = linear * (1 + erf(linear / np.sqrt(2))) / 2
        actual = _apply_convolution(actual, layer, stride)
    assert_allclose(actual, expected, atol=2e-3)
