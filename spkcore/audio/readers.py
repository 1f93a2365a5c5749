"""Audio files to blocks of float32 samples. The format is detected from the content, and no other file is opened.

FFmpeg reads every format. Intact 16-bit WAV files go through the standard library's `wave` instead: opening one in
FFmpeg costs about 2 ms, which would add about 18% to training an i-vector system from WAV files.
"""

import io
import wave
from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

TRUNCATED = "truncated"  # notice code

# Containers that hold their own audio. Playlists, which refer to other files and URLs, are excluded.
CONTAINERS = "wav,w64,flac,mp3,ogg,mov,matroska,aac,aiff,au,caf,amr,asf,avi,nistsphere,wv,ape,mpeg,mpegts,flv,ac3"
FFMPEG_OPTIONS = {
    "format_whitelist": CONTAINERS,
    "protocol_whitelist": "none",
    "max_probe_packets": "1",  # otherwise probing PCM samples for another codec takes most of a WAV file's time
}
MIN_SAMPLE_RATE = 1000
STREAMING_RIFF_SIZE = 0x7FFF0000  # streaming writers declare at least this size, since they cannot know the real one
MAX_MP3_FRAME_BYTES = 1441
ENVELOPE_FRAME_RATE = 32  # frames per second of the power envelope that channel selection uses
ENVELOPE_FRAMES_PER_BLOCK = 128


class SampleBlock(NamedTuple):
    """Samples of one sound track. A file's channels are numbered consecutively through all its tracks."""

    samples: np.ndarray  # float32, shape (samples, channels)
    sample_rate: int
    previous_channel_count: int = 0  # in the tracks before this one
    next_channel_count: int = 0  # in the tracks after it


def get_block_size(sample_rate: int) -> int:
    """Return the samples per block, a whole number of envelope frames."""
    return sample_rate // ENVELOPE_FRAME_RATE * ENVELOPE_FRAMES_PER_BLOCK


def read_blocks(
    source: Path | str | bytes, name: str, start: float, end: float | None, channel: int, warnings: list[Notice]
) -> Iterator[SampleBlock]:
    """Yield the sound track that holds `channel` (else the last one), from `start` to `end` seconds.

    A notice is appended to `warnings` if samples are missing.
    """
    if not isinstance(source, bytes) and not Path(source).is_file():
        raise InputError(f"{name} {'is not a file' if Path(source).exists() else 'does not exist'}.")
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else io.FileIO(source) as file:
            file.name = ""  # FFmpeg would use the suffix as a format hint
            header = file.read(1024)
            file_size = file.seek(0, io.SEEK_END)
            if header.startswith(b"NIST_1A") and b"shorten" in header:
                raise InputError(f"{name} is a shorten-compressed SPHERE file: convert it with sph2pipe first.")
            is_complete = not _is_truncated_wav(header, file_size)
            if is_complete and (wav_blocks := _open_pcm16_wav(file, file_size, start, end)):
                yield from wav_blocks
            else:
                is_big_endian = header.startswith(b"RIFX")
                with _translate_ffmpeg_errors():
                    is_complete &= yield from _read_ffmpeg_blocks(file, name, start, end, channel, is_big_endian)
    except InputError:
        raise
    except (ValueError, OverflowError):
        raise InputError(f"{name} is not audio in a known format, or is damaged.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    if not is_complete:
        warnings.append(Notice(TRUNCATED, f"{name} is cut short or damaged: the part that can be read was used."))


def _is_truncated_wav(header: bytes, file_size: int) -> bool:
    """Compare the file's size with the RIFF header's, which FFmpeg does not expose."""
    declared_size = int.from_bytes(header[4:8], "little")
    return header.startswith(b"RIFF") and file_size + 8 < declared_size < STREAMING_RIFF_SIZE


def _open_pcm16_wav(file: BinaryIO, file_size: int, start: float, end: float | None) -> Iterator[SampleBlock] | None:
    """Return the blocks of a 16-bit mono or stereo WAV file that holds the whole segment, or None for other files."""
    file.seek(0)
    try:
        reader = wave.Wave_read(file)
    except (wave.Error, EOFError, RuntimeError):
        return None
    sample_rate = reader.getframerate()
    channel_count = reader.getnchannels()
    sample_count = reader.getnframes()
    start_sample = round(start * sample_rate)
    end_sample = sample_count if end is None else round(end * sample_rate)
    is_supported = (
        reader.getsampwidth() == 2
        and channel_count <= 2
        and MIN_SAMPLE_RATE <= sample_rate <= limits.MAX_SAMPLE_RATE
        and 0 <= start_sample < end_sample <= sample_count
        and file.tell() + 2 * channel_count * sample_count <= file_size
        and end_sample - start_sample <= limits.MAX_SECONDS * sample_rate
    )
    if not is_supported:
        return None
    try:
        reader.setpos(sample_count - 1)
        if len(reader.readframes(1)) < 2 * channel_count:
            return None
    except RuntimeError:  # the RIFF chunk's declared size ends before the samples do
        return None
    return _read_pcm16_blocks(reader, start_sample, end_sample)


def _read_pcm16_blocks(reader: wave.Wave_read, start_sample: int, end_sample: int) -> Iterator[SampleBlock]:
    block_size = get_block_size(reader.getframerate())
    reader.setpos(start_sample)
    for position in range(start_sample, end_sample, block_size):
        pcm = np.frombuffer(reader.readframes(min(block_size, end_sample - position)), np.int16)
        samples = pcm.reshape(-1, reader.getnchannels()).astype(np.float32)
        samples *= 2**-15
        yield SampleBlock(samples, reader.getframerate())


@contextmanager
def _translate_ffmpeg_errors() -> Iterator[None]:
    import av  # It takes 40 ms, which WAV files and commands on vectors do not need.

    try:
        yield
    except av.FFmpegError as error:
        raise ValueError(error) from None


def _has_mp3_length_header(file: BinaryIO, first_packet_position: int) -> bool:
    """Return whether the frame before the audio states the length. Without it, FFmpeg estimates the duration."""
    file.seek(max(first_packet_position - MAX_MP3_FRAME_BYTES, 0))
    frame = file.read(min(first_packet_position, MAX_MP3_FRAME_BYTES))
    return any(tag + b"\0" in frame for tag in (b"Xing", b"Info", b"VBRI"))


def _read_ffmpeg_blocks(
    file: BinaryIO, name: str, start: float, end: float | None, channel: int, is_big_endian: bool
) -> Generator[SampleBlock, None, bool]:
    """Yield the blocks of the sound track that holds `channel`, and return whether the whole segment was decoded."""
    import av

    file.seek(0)
    with av.open(file, "r", container_options=FFMPEG_OPTIONS, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise InputError(f"{name} has no sound track.")
        streams: list[Any] = [
            stream
            for stream in container.streams.audio
            if stream.codec_context and stream.codec_context.sample_rate >= MIN_SAMPLE_RATE and stream.time_base
        ]
        if not streams:
            raise ValueError("no usable audio stream")
        channel_counts = [max(stream.codec_context.channels, 1) for stream in streams]
        track = bisect_right(list(accumulate(channel_counts[:-1])), channel)
        other_channel_counts = sum(channel_counts[:track]), sum(channel_counts[track + 1 :])
        stream = streams[track]
        codec = stream.codec_context
        sample_rate = codec.sample_rate
        first_timestamp = stream.start_time or 0
        time_base = stream.time_base
        declared_duration = float((stream.duration or 0) * time_base)
        limits.check_limit(sample_rate, limits.MAX_SAMPLE_RATE, name, "samples a second")
        limits.check_limit(sum(channel_counts), limits.MAX_CHANNELS, name, "channels")
        segment_duration = min(declared_duration, end or declared_duration) - start
        limits.check_limit(segment_duration, limits.MAX_SECONDS, name, "seconds")
        if is_big_endian:  # FFmpeg parses a RIFX header but ignores its byte order
            codec = av.AudioCodecContext.create(codec.name.replace("le", "be"), "r")
            codec.sample_rate = sample_rate
            codec.layout = stream.layout

        position: int | None = 0  # index of the next decoded sample; after a seek, unknown until a frame arrives
        if start > 1:  # a lossy decoder needs a second of pre-roll
            container.seek(first_timestamp + int((start - 1) / time_base), stream=stream)
            position = None
        has_decode_error = False
        first_packet_position = 0

        def decode_frames() -> Iterator[av.AudioFrame | None]:
            """Yield about a second at a time: converting each short codec frame costs as much as decoding it."""
            nonlocal has_decode_error, position, first_packet_position
            fifo = av.AudioFifo()
            for packet in container.demux(stream):
                first_packet_position = first_packet_position or packet.pos or 0
                try:
                    for frame in codec.decode(packet):
                        if position is None:
                            position = round(((frame.pts or 0) - first_timestamp) * time_base * sample_rate)
                        frame.pts = None
                        fifo.write(frame)
                except av.FFmpegError:
                    has_decode_error = True
                if fifo.samples >= sample_rate:
                    yield fifo.read()
            if fifo.samples:
                yield fifo.read()
            yield None  # flushes the converter

        converter = av.AudioResampler("flt", frame_size=get_block_size(sample_rate))
        start_sample = round(start * sample_rate)
        end_sample = np.inf if end is None else round(end * sample_rate)
        for frame in decode_frames():
            position = position or 0
            for converted in converter.resample(frame):
                samples = converted.to_ndarray().reshape(converted.samples, -1)
                samples = samples[
                    max(start_sample - position, 0) : int(np.clip(end_sample - position, 0, len(samples)))
                ]
                position += converted.samples
                if len(samples):
                    yield SampleBlock(samples, converted.sample_rate, *other_channel_counts)
                if position >= end_sample:
                    return not has_decode_error
        is_duration_estimated = container.format.name == "aac" or (
            container.format.name == "mp3" and not _has_mp3_length_header(file, first_packet_position)
        )
        expected_end = end or (0 if is_duration_estimated else declared_duration)
        return not has_decode_error and (position or 0) / sample_rate > expected_end - 0.5
