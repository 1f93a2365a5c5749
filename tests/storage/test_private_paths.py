import pytest
from msgspec.structs import replace

from spkcore.storage.archive import save_record
from spkcore.storage.private_paths import remove_directories
from spkcore.system.model import System, read_model
from spkcore.utils.notices import Notice


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Left out /home/anna/a.wav: Cannot read /home/anna/a.wav.", "Left out a.wav: Cannot read a.wav."),
        ("Cannot read /Users/Jo O'Neil/my data/a b.wav: denied.", "Cannot read a b.wav: denied."),
        ("'/home/anna/a' is the same as '/home/anna/b'.", "'a' is the same as 'b'."),
        ("/home/anna.lee/v1.0/a.wav is the same as bob/b.wav", "a.wav is the same as bob/b.wav"),
        (r"Left out C:\Users\Anna Lee\a.wav and 'D:\\data\\b.wav'", "Left out a.wav and 'b.wav'"),
        (r"\\server\anna\a.wav", "a.wav"),
        ("/home/anna/weights/", "weights/"),
        *((text, text) for text in ["anna/1/a.wav", "20 kbit/s, 1 / 2 or 3/4", "https://example.org/a/b"]),
    ],
)
def test_remove_directories(text, expected):
    assert remove_directories(text) == expected


def test_saved_model_has_no_directories(tmp_path):
    system = System(frontend_dimensions={}, subsystems=(), speakers=("/a/b",), corpus_name="/home/anna/corpus")
    notes = (Notice("recording_skipped", "Left out /home/anna/a.wav: it is silent."),)
    recipe = {"frontends": {"encoder": {"model": "/home/anna/encoder.onnx"}}}
    save_record(tmp_path / "model.spk", replace(system, notes=notes, recipe=recipe))
    assert b"anna" not in (tmp_path / "model.spk").read_bytes()
    saved = read_model(tmp_path / "model.spk")
    assert (saved.notes, saved.notes[0].code) == (("Left out a.wav: it is silent.",), "recording_skipped")
    assert saved.speakers == system.speakers
