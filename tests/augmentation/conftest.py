import pytest
import soundfile


@pytest.fixture(scope="session")
def speech_samples(shared):
    """Ten seconds of real speech at 16 kHz."""
    return soundfile.read(shared / "speech/eval/1089/134686/1089-134686-0005.opus", dtype="float32")[0]
