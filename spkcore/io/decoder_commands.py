"""Interpretation of the shell commands in Kaldi's and lhotse's lists. No command is ever run.

A pipeline is accepted if it only decodes one file, selects a channel and resamples. Any other argument is rejected,
since it could change the audio.
"""

import re
import shlex
from typing import NamedTuple

from spkcore.utils.errors import InputError

SHELL_OR_URL_PATTERN = r"[;&$`<>]|://"
STREAM_NAMES = ("-", "pipe:", "pipe:0", "/dev/stdin")

# Each pattern matches one program's arguments, of which each follows a tab.
_FILE = r"\t(?P<file>-|[^-\t][^\t]*)"
_RATE = r"(?P<rate>\d{1,6}(?:\.\d+)?k?)"
_FLAC_OPTION = r"\t(?:-[cds]+|--(?:stdout|decode|silent|totally-silent))"
_FFMPEG_OPTION = r"\t(?:-(?:v|loglevel|threads)\t\w+|-(?:y|vn|nostdin|hide_banner|nostats))"
_FFMPEG_OUTPUT_OPTION = (
    r"\t(?:-f\t(?:wav|flac)|-(?:acodec|c:a)\tpcm_[sf](?:16|24|32)le|-ac\t[12]|-(?:ab|b:a)\t\w+|-sample_fmt\ts16"
    rf"|-ar\t{_RATE}|-map_channel\t0\.0\.(?P<channel_index>\d\d?)|-af\tpan=(?:mono|1c)\|c0=c(?P<pan_index>\d\d?))"
)
_SOX_OPTION = r"\t(?:-t\t\w+|-[qDR]|-V\d?|--no-dither)"
_SOX_OUTPUT_OPTION = (
    r"\t(?:-t\t?(?:wav|wavpcm|flac|sph)|-b\t?(?:16|24|32)|-e\t(?:signed|signed-integer|float|floating-point)"
    rf"|-c\t?[12]|-r\t?{_RATE})"
)
_SOX_EFFECT = (
    r"\t(?:channels\t[12]|remix\t(?P<channel_number>[1-9]\d?)|rate(?:\t-[mhv])?\t(?P<effect_rate>\d{1,6}(?:\.\d+)?k?))"
)
DECODER_PATTERNS = {
    "cat": _FILE,
    "flac": rf"(?:{_FLAC_OPTION})+{_FILE}(?:{_FLAC_OPTION})*",
    "sph2pipe": rf"(?:\t-f\t\w+|\t-p|\t-c\t(?P<channel_number>[12])|{_FILE})+",
    "ffmpeg": rf"(?:{_FFMPEG_OPTION})*\t-i{_FILE}(?:{_FFMPEG_OPTION}|{_FFMPEG_OUTPUT_OPTION})*\t(?:-|pipe:1?)",
    "sox": rf"(?:{_SOX_OPTION})*{_FILE}(?:{_SOX_OUTPUT_OPTION})*\t-(?:{_SOX_EFFECT})*",
}


class AudioSource(NamedTuple):
    """An audio file, one of its channels from 0, and a sample rate that its audio passes through.

    A `side` of -1 lets the decoder choose. A `resample_rate` of 0 means none.
    """

    path: str
    side: int = -1
    resample_rate: int = 0

    def add_resampling(self, sample_rate: int) -> "AudioSource":
        """Return the source after a further resampling. The lowest rate of a chain limits the bandwidth."""
        return self._replace(resample_rate=min(self.resample_rate or sample_rate, sample_rate))


def _split_pipeline(command: str) -> list[list[str]]:
    """Split into the words of each program. Backslashes are kept, as Windows paths need, unless they escape a space."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars="|")
    lexer.whitespace_split = True
    lexer.commenters = ""
    if "\\ " not in command:
        lexer.escape = ""
    stages: list[list[str]] = [[]]
    for word in lexer:
        if word == "|":
            stages.append([])
        else:
            stages[-1].append(word)
    return stages


def _parse_rate(text: str) -> int:
    return round(float(text.removesuffix("k")) * (1000 if text.endswith("k") else 1))


def _apply_stage(source: AudioSource | None, words: list[str]) -> AudioSource:
    """Apply one program to the output of the programs before it. Raise ValueError if it does more than decode."""
    program, *arguments = words
    pattern = DECODER_PATTERNS.get(re.split(r"[/\\]", program)[-1].removesuffix(".exe"))
    match = pattern and re.fullmatch(pattern, "".join(f"\t{argument}" for argument in arguments))
    if not match or not match["file"] or (match["file"] in STREAM_NAMES) == (source is None):
        raise ValueError(f"unsupported arguments of {program}")
    values = match.groupdict()
    source = source or AudioSource(match["file"])
    for name, first_channel in (("channel_number", 1), ("channel_index", 0), ("pan_index", 0)):
        if values.get(name) and source.side < 0:
            source = source._replace(side=int(values[name]) - first_channel)
    for name in ("rate", "effect_rate"):
        if values.get(name):
            source = source.add_resampling(_parse_rate(values[name]))
    return source


def parse_decoder_command(command: str, source_name: str) -> AudioSource:
    """Extract the file, the side and the sample rate that a decoding command names."""
    try:
        if re.search(SHELL_OR_URL_PATTERN, command):
            raise ValueError("shell syntax")
        first_words, *other_stages = _split_pipeline(command)
        source = _apply_stage(None, first_words)
        for words in other_stages:
            source = _apply_stage(source, words)
    except ValueError:  # also an empty command, or unbalanced quotes
        raise InputError(
            f"{source_name} has the command {command[:200]!r}, which does more than decode one file, and commands are "
            "never run: save its output, and name that file."
        ) from None
    return source
