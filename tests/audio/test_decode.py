import io
import re
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, lfilter

from spkcore.audio.decode import CLIPPED, ChannelChoiceError, decode_audio, open_array
from spkcore.audio.readers import TRUNCATED
from spkcore.utils import limits
from spkcore.utils.errors import InputError

RAMP = np.arange(-32000, 32000) / 32768


def encode_audio(samples, sample_rate=16000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, sample_rate, **{"format": "WAV", "subtype": "FLOAT"} | options)
    return file.getvalue()


def generate_noise_bursts(seed, duration=5):
    """Return noise that is amplitude-modulated at a syllabic sample_rate."""
    rng = np.random.default_rng(seed)
    return rng.normal(0, 0.05, 16000 * duration) * np.repeat(rng.random(5 * duration) ** 3, 3200)


def test_decode_audio_gives_same_samples_for_every_format(shared):
    reference = decode_audio(shared / "recordings/reference.flac", 16000).samples
    paths = list((shared / "recordings/same").iterdir())
    assert len(paths) > 15
    for path in paths:
        audio = decode_audio(path, 16000)
        assert np.array_equal(audio.samples, decode_audio(path.read_bytes(), 16000).samples)
        assert audio.warnings == ()
        samples = audio.samples - audio.samples.mean()
        peak_correlation = np.abs(fftconvolve(samples, reference[::-1])).max()
        assert peak_correlation / np.linalg.norm(samples) / np.linalg.norm(reference) > 0.98, path.name


def test_decode_audio_reports_sample_rate_and_channel_count(shared):
    for path in (shared / "recordings/public").iterdir():
        sample_rate, channel_count = map(int, re.search(r"(\d+)Hz.*-(\d)ch", path.name).groups())
        audio = decode_audio(path, sample_rate)
        assert (audio.source_sample_rate, audio.channel_count) == (sample_rate, channel_count)
        np.testing.assert_allclose(audio.samples, soundfile.read(path, always_2d=True)[0][:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("empty.wav", "not audio"),
        ("web-page.wav", "not audio"),
        ("no-samples.wav", "no sound"),
        ("video-without-sound.mp4", "no sound track"),
        ("absent.wav", "does not exist"),
    ],
)
def test_decode_audio_error_names_file_and_cause(shared, name, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        decode_audio(shared / "recordings/refuse" / name, 16000)


def test_decode_audio_handles_clipped_truncated_and_two_speaker_files(shared):
    directory = shared / "recordings/special"
    (warning,) = decode_audio(directory / "clipped.flac", 16000).warnings
    assert warning.code == CLIPPED
    assert "clipped" in warning
    (warning,) = decode_audio(directory / "cut-short.wav", 16000).warnings
    assert warning.code == TRUNCATED
    assert "cut short" in warning
    assert [decode_audio(path, 16000).source_sample_rate for path in directory.glob("phone-*")] == [8000, 8000]
    with pytest.raises(ChannelChoiceError, match="pick one channel") as error:
        decode_audio(directory / "two-speakers-one-per-channel.flac", 16000)
    assert error.value.channel_count == 2


@pytest.mark.parametrize("options", [{}, {"subtype": "PCM_24", "endian": "BIG"}, {"format": "FLAC", "subtype": None}])
@pytest.mark.parametrize(("start", "end"), [(0, None), (0.5, 1), (2.25, 3.5), (3, None)])
def test_decode_audio_returns_exact_segment(options, start, end):
    samples = decode_audio(encode_audio(RAMP, **options), 16000, start=start, end=end).samples
    assert np.array_equal(samples, RAMP[int(start * 16000) : end and int(end * 16000)])


def test_decode_audio_reports_segment_beyond_end():
    assert "cut short" in decode_audio(encode_audio(RAMP), 16000, start=3, end=9).warnings[0]
    with pytest.raises(InputError, match="no sound after 7 s"):
        decode_audio(encode_audio(RAMP), 16000, start=7)


def test_decode_audio_resampling_preserves_tone():
    source, expected = (
        0.5 * np.sin(2 * np.pi * 440 * np.arange(10 * sample_rate) / sample_rate) for sample_rate in (44100, 16000)
    )
    np.testing.assert_allclose(
        decode_audio(encode_audio(source, 44100), 16000).samples[200:-200], expected[200:-200], atol=1e-4
    )


@pytest.mark.parametrize("speech_channel", [0, 1])
@pytest.mark.parametrize(
    "make_other_channel",
    [
        lambda x: 0 * x,
        lambda x: -0.5 * x,
        lambda x: 0.5 * np.roll(x, 300),
        lambda x: 0.1 * lfilter([1], [1, -0.9], x),
        lambda x: 0.5 * x + np.random.default_rng(1).normal(0, 0.003, len(x)),
        lambda x: np.random.default_rng(1).normal(0, 0.1, len(x)),
        lambda x: 0.3 * np.sin(np.arange(len(x)) * 2 * np.pi * 50 / 16000),
    ],
    ids=["silent", "inverted", "delayed", "colored", "noisy", "hiss", "hum"],
)
def test_decode_audio_selects_speech_channel(make_other_channel, speech_channel):
    speech = generate_noise_bursts(0)
    stereo = np.roll(np.c_[speech, make_other_channel(speech)], speech_channel, axis=1)
    np.testing.assert_allclose(decode_audio(encode_audio(stereo), 16000).samples, speech, atol=1e-7)


@pytest.mark.parametrize("gain", [1, 0.05])
def test_decode_audio_requires_side_for_two_speakers(gain):
    stereo = np.pad(np.c_[generate_noise_bursts(0), gain * generate_noise_bursts(1)], ((80000, 80000), (0, 0)))
    with pytest.raises(ChannelChoiceError):
        decode_audio(encode_audio(stereo), 16000)
    np.testing.assert_allclose(decode_audio(encode_audio(stereo), 16000, side=1).samples, stereo[:, 1], atol=1e-7)
    with pytest.raises(InputError, match="no channel 3"):
        decode_audio(encode_audio(stereo), 16000, side=2)


def test_decode_audio_rejects_playlists(tmp_path, monkeypatch):
    target = tmp_path / "secret.wav"
    target.write_bytes(encode_audio(RAMP))
    monkeypatch.chdir(tmp_path)
    playlists = [f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n", "ffconcat version 1.0\nfile secret.wav\n"]
    for text in playlists:
        (tmp_path / "list.m3u8").write_text(text)
        for source in (text.encode(), tmp_path / "list.m3u8"):
            with pytest.raises(InputError, match="not audio"):
                decode_audio(source, 16000)


def test_decode_audio_rejects_nan_and_shorten_compression():
    with pytest.raises(InputError, match=r"x\.wav.*not finite"):
        decode_audio(encode_audio(np.r_[RAMP, np.nan]), 16000, name="x.wav")
    header = b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    with pytest.raises(InputError, match="sph2pipe"):
        decode_audio(header.ljust(4096), 16000)


def test_duration_limit_applies_to_decoded_segment(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", 2)
    with pytest.raises(InputError, match="limit is 2"):
        decode_audio(encode_audio(RAMP), 16000)
    assert decode_audio(encode_audio(RAMP), 16000, start=2, end=3).duration == 1


def test_decode_audio_memory_scales_with_output_size(tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 48000, 2) as file:
        for _ in range(120):
            file.write(np.c_[RAMP, RAMP])
    tracemalloc.start()
    samples = decode_audio(tmp_path / "long.wav", 16000).samples
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1.2 * samples.nbytes + 15e6 < 120 * len(RAMP) * 4


@pytest.mark.parametrize("options", [{}, {"start": 0.5, "end": 4.7}, {"start": 2.25}, {"end": 9}])
@pytest.mark.parametrize(("sample_rate", "channel_count"), [(16000, 1), (44100, 2)])
def test_wave_reader_matches_ffmpeg(tmp_path, monkeypatch, options, sample_rate, channel_count):
    samples = np.random.default_rng(0).normal(0, 0.4, (5 * sample_rate, channel_count)).clip(-1, 1)
    soundfile.write(tmp_path / "a.wav", samples, sample_rate, "PCM_16")
    wave_result = decode_audio(tmp_path / "a.wav", 16000, side=channel_count - 1, **options)
    monkeypatch.setattr("spkcore.audio.readers._open_pcm16_wav", lambda *_: None)
    ffmpeg_result = decode_audio(tmp_path / "a.wav", 16000, side=channel_count - 1, **options)
    np.testing.assert_array_equal(wave_result.samples, ffmpeg_result.samples)
    assert (wave_result.warnings, wave_result.source_sample_rate, wave_result.channel_count) == (
        ffmpeg_result.warnings,
        sample_rate,
        channel_count,
    )


@pytest.mark.parametrize("riff_size", [36, 1000, 0xFFFFFFFF])
def test_decode_audio_ignores_incorrect_riff_size(riff_size):
    content = bytearray(encode_audio(RAMP, subtype="PCM_16"))
    content[4:8] = riff_size.to_bytes(4, "little")
    assert np.array_equal(decode_audio(bytes(content), 16000).samples, RAMP)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("dtype", ["float64", "int16", "int32"])
def test_open_array_matches_decode_audio(dtype, transpose):
    speech = generate_noise_bursts(0, duration=15)
    content = encode_audio(np.c_[0 * speech, speech], 44100, subtype="PCM_16")
    samples, sample_rate = soundfile.read(io.BytesIO(content), dtype=dtype)
    audio = open_array(samples.T if transpose else samples, sample_rate, 16000).decode_samples()
    assert audio.samples.any()
    assert np.array_equal(audio.samples, decode_audio(content, 16000).samples)


@pytest.mark.parametrize(
    ("samples", "sample_rate", "cause"),
    [
        (RAMP, 16, "sample_rate must be an integer .* got 16"),
        (RAMP, "16000", "sample_rate must be an integer"),
        (np.r_[RAMP, np.nan], 16000, "not finite"),
        (RAMP.reshape(2, 2, -1), 16000, "must have shape"),
        (RAMP.astype(complex), 16000, "dtype complex128"),
        (np.empty(0), 16000, "no sound"),
    ],
)
def test_open_array_rejects_invalid_input(samples, sample_rate, cause):
    with pytest.raises(InputError, match=cause):
        open_array(samples, sample_rate, 16000).decode_samples()


def encode_tracks(*tracks):
    """Return a Matroska file with a sound track for each (mono samples, sample rate)."""
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        streams = [container.add_stream("pcm_f32le", rate=rate, layout="mono") for _, rate in tracks]
        for stream, (samples, rate) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
            frame.sample_rate = rate
            frame.pts = 0
            container.mux(stream.encode(frame))
    return file.getvalue()


def test_decode_audio_numbers_sound_tracks_as_channels():
    first, second = generate_noise_bursts(1), generate_noise_bursts(2)
    content = encode_tracks((first, 16000), (second, 16000))
    with pytest.raises(ChannelChoiceError, match="2 channels"):
        decode_audio(content, 16000)
    np.testing.assert_allclose(decode_audio(content, 16000, side=1, allow_mono=True).samples, second, atol=1e-7)
    with pytest.raises(InputError, match="no channel 3: it has 2"):
        decode_audio(content, 16000, side=2)


def test_decode_audio_selects_second_track_if_first_is_silent():
    samples = generate_noise_bursts(1)
    audio = decode_audio(encode_tracks((np.zeros(8000), 8000), (samples, 16000)), 16000)
    np.testing.assert_allclose(audio.samples, samples, atol=1e-7)


@pytest.mark.parametrize("has_length_header", [True, False])
def test_decode_audio_warns_on_truncated_mp3_only(has_length_header):
    file = io.BytesIO()
    with av.open(file, "w", format="mp3", options={"write_xing": str(int(has_length_header))}) as container:
        container.metadata["comment"] = "x" * 5000
        stream = container.add_stream("mp3", rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(generate_noise_bursts(0)[None].astype(np.float32), "flt", "mono")
        frame.sample_rate = 16000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    content = file.getvalue()
    assert decode_audio(content, 16000).warnings == ()
    if has_length_header:
        assert [notice.code for notice in decode_audio(content[:-5000], 16000).warnings] == [TRUNCATED]


def test_decode_audio_passes_through_resample_rate():
    low_tone, high_tone = 0.3 * np.sin(2 * np.pi * np.outer([1000, 6000], np.arange(160000) / 16000))
    samples = decode_audio(encode_audio(low_tone + high_tone), 16000, resample_rate=8000).samples
    np.testing.assert_allclose(samples[500:-500], low_tone[500:-500], atol=1e-3)
