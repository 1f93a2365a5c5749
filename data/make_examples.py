"""Make the example clips: `pip install piper-tts huggingface_hub soundfile soxr`, then run this file."""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

SAMPLE_RATE = 16000
OUTPUT_DIRECTORY = Path(__file__).parent / "examples"
VOICE_MODELS = {
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
SENTENCES = {
    "john": (
        "The ferry leaves at a quarter past six, "
        "so we should pack the boxes tonight and carry them down before breakfast.",
        "Nobody had wound the kitchen clock for years, "
        "yet my uncle still glanced up at it whenever the kettle began to boil.",
    ),
    "ljspeech": (
        "A thin fog lay over the orchard all morning, and the pickers worked slowly along each row of trees.",
        "If you follow the river past the second bridge, you will find a small shop that repairs old bicycles.",
    ),
    "cori": (
        "She measured the window twice, "
        "wrote the numbers on her sleeve, and went out to choose some yellow cloth for curtains.",
        "The library closes early on Thursdays, "
        "but you may leave your books in the wooden box just beside the garden gate.",
    ),
}

for name, model_path in VOICE_MODELS.items():
    model_files = [hf_hub_download("rhasspy/piper-voices", model_path + suffix) for suffix in ("", ".json")]
    voice = PiperVoice.load(*model_files)
    for number, sentence in enumerate(SENTENCES[name], 1):
        samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sentence)])
        samples = 0.7 * np.pad(soxr.resample(samples, voice.config.sample_rate, SAMPLE_RATE), SAMPLE_RATE // 4)
        soundfile.write(OUTPUT_DIRECTORY / f"{name}-{number}.opus", samples, SAMPLE_RATE, "OPUS", format="OGG")
