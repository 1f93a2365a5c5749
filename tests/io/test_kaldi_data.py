import numpy as np
import pytest

from spkcore.corpus.read import read_corpus
from spkcore.corpus.recordings import load_recording
from spkcore.io.decoder_commands import parse_decoder_command
from spkcore.utils.errors import InputError

RAMP = np.arange(32000) / 32768


def test_read_kaldi_directory_with_segments_and_pipes(write_file, format_labels, tmp_path):
    write_file("audio/my call.wav", np.column_stack([RAMP, -RAMP]))
    flac_path = write_file("audio/b.flac", RAMP)
    write_file(
        "data/train/wav.scp",
        f"call /bin/sph2pipe -f wav -p -c 2 'audio/my call.wav' |\nb flac -c -d -s {flac_path} |\n",
    )
    write_file("data/train/segments", "u1 call 0.5 1\nu2 call 1.5 -1\nu3 b 0 1\n")
    write_file("data/train/utt2spk", "u3 y\nu1 x\nu2 x\n")
    write_file("data/train/spk2gender", "x f\ny m\n")
    corpus = read_corpus(tmp_path / "data/train")
    assert format_labels(corpus, "id", "speaker", "sex", "session") == ["u1 x f call", "u2 x f call", "u3 y m b"]
    expected_segments = (-RAMP[8000:16000], -RAMP[24000:], RAMP[:16000])
    for row, expected in zip(corpus.labels.itertuples(), expected_segments, strict=True):
        np.testing.assert_allclose(load_recording(row, 16000).samples, expected, atol=1e-4)


def test_voxceleb_ffmpeg_pipe_resolves_to_its_file(write_file, format_labels, tmp_path):
    scp_path = write_file("wav.scp", "a ffmpeg -v 8 -i x/1.m4a -f wav -acodec pcm_s16le - |\n")
    assert format_labels(read_corpus(scp_path), "path") == [str(tmp_path / "x/1.m4a")]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sox -t flac a.flac -t wav -r 16k -b 16 - channels 1", ("a.flac", -1, 16000)),
        ("sox a.wav -r 8000 -t wav - remix 2 | sox -t wav - -t wav - rate 16000", ("a.wav", 1, 8000)),
        ("ffmpeg -threads 1 -i a.flac -ar 16000 -map_channel 0.0.1  -f wav -threads 1 pipe:1", ("a.flac", 1, 16000)),
        ("sph2pipe a.sph -f wav -c 2 -p | ffmpeg -threads 1 -i pipe:0 -ar 8000 -f wav pipe:1", ("a.sph", 1, 8000)),
        (r'flac.exe -cds "C:\my data\a.flac"', (r"C:\my data\a.flac", -1, 0)),
    ],
)
def test_decoder_command_gives_file_side_and_rate(command, expected):
    assert parse_decoder_command(command, "wav.scp") == expected


def test_resampling_in_a_command_removes_the_upper_band(write_file):
    write_file("a.wav", 0.5 * np.sin(2 * np.pi * 6000 * np.arange(16000) / 16000))
    [row] = read_corpus(write_file("wav.scp", "a sox a.wav -r 8000 -t wav - |\n")).labels.itertuples()
    assert load_recording(row, 16000).samples.std() < 0.01


def test_segment_channels_windows_paths_and_label_lists(write_file, format_labels, tmp_path):
    audio_path = write_file("my audio/r.wav")
    write_file("wav.scp", 'r "D:\\corpus\\my audio\\r.wav"\n')
    write_file("segments", "u1 r 0 1 0\nu2 r 0 1 1\n")
    write_file("spk2utt", "x u1\ny u2\n")
    write_file("utt2gender", "u1 f\nu2 m\n")
    write_file("utt2lang", "u2 de\n")
    corpus = read_corpus(tmp_path)
    assert format_labels(corpus, "speaker", "side", "sex", "lang") == ["x 0 f ", "y 1 m de"]
    assert corpus.labels["path"][0] == str(audio_path)


@pytest.mark.parametrize(
    "command",
    [
        "touch ran",
        "cat a.wav; touch ran",
        "cat a.wav | touch ran",
        "sox a.wav -t wav - speed 0.9",
        "sox -r 8000 a.wav -t wav -",
        "sox a.wav -e u-law -t wav -",
        "ffmpeg -ss 5 -i a.wav -f wav -",
    ],
)
def test_other_commands_are_rejected_and_not_run(write_file, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name in ("wav.scp", "vectors.scp"):
        with pytest.raises(InputError, match="never run"):
            read_corpus(write_file(name, f"a {command} |\n"))
    assert not (tmp_path / "ran").exists()
