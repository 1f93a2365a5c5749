import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from spkcore.audio.fbank import FbankConfig, compute_fbank
from spkcore.system.recipes import FISHERVOICE_PAPER_UBM

RECIPE_CONFIGS = [FbankConfig(), FISHERVOICE_PAPER_UBM.mfcc_config.fbank_config]
UNUSUAL_CONFIGS = [FbankConfig(11025, 25, 10, 20, 20, 5000), FbankConfig(8000, 16, 20, 12, 100, 4000)]


def convert_to_mel(frequency):
    return 1127 * np.log(1 + frequency / 700)


def compute_reference_fbank(samples, config):
    frame_length = config.sample_rate * config.frame_length_ms // 1000
    frame_shift = config.sample_rate * config.frame_shift_ms // 1000
    n_fft = 2 ** int(np.ceil(np.log2(frame_length)))
    bin_mels = convert_to_mel(np.fft.rfftfreq(n_fft, 1 / config.sample_rate))
    edges = np.linspace(convert_to_mel(config.low_frequency), convert_to_mel(config.high_frequency), config.n_mels + 2)
    filterbank = np.array([np.interp(bin_mels, edges[band : band + 3], [0, 1, 0]) for band in range(config.n_mels)])
    rows = []
    for start in range(0, len(samples) - frame_length + 1, frame_shift):
        frame = 32768.0 * samples[start : start + frame_length].astype(float)
        frame -= frame.mean()
        frame -= 0.97 * np.r_[frame[0], frame[:-1]]
        rows.append(np.log(filterbank @ np.abs(np.fft.rfft(frame * np.hamming(frame_length), n_fft)) ** 2))
    return np.array(rows)


@pytest.mark.parametrize("config", RECIPE_CONFIGS + UNUSUAL_CONFIGS)
def test_compute_fbank_matches_reference_loop(config, rng):
    samples = 0.1 * rng.standard_normal(5 * config.sample_rate, np.float32) + 0.05
    assert_allclose(compute_fbank(samples, config), compute_reference_fbank(samples, config), atol=5e-3)


@pytest.mark.parametrize("config", RECIPE_CONFIGS)
def test_compute_fbank_matches_kaldi(config, speech_samples, require, tmp_path):
    require(shutil.which("compute-fbank-feats"), "needs Kaldi's programs on PATH")
    soundfile.write(tmp_path / "a.wav", speech_samples, config.sample_rate, "PCM_16")
    options = [
        f"--sample-frequency={config.sample_rate}",
        f"--frame-length={config.frame_length_ms}",
        f"--frame-shift={config.frame_shift_ms}",
        f"--num-mel-bins={config.n_mels}",
        f"--low-freq={config.low_frequency}",
        f"--high-freq={config.high_frequency}",
    ]
    command = ["compute-fbank-feats", "--dither=0", "--window-type=hamming", *options, "scp:-", "ark,t:-"]
    result = subprocess.run(command, input="a a.wav\n", cwd=tmp_path, capture_output=True, text=True, check=True)
    expected = np.loadtxt(result.stdout.replace("]", "").splitlines()[1:])
    samples, _ = soundfile.read(tmp_path / "a.wav", dtype="float32")
    assert_allclose(compute_fbank(samples, config), expected, atol=0.01)


def test_compute_fbank_handles_silence_and_input_shorter_than_a_frame():
    assert compute_fbank(np.zeros(399, np.float32), FbankConfig()).shape == (0, 80)
    assert np.isfinite(compute_fbank(np.zeros(1000, np.float32), FbankConfig())).all()
