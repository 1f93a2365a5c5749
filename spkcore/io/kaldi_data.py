"""Kaldi data directories (wav.scp, segments, utt2spk and other labels) and Kaldi's key-value lists."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from spkcore.io.decoder_commands import AudioSource, parse_decoder_command
from spkcore.io.files import list_recipe_directories, resolve_path
from spkcore.io.headers import find_columns
from spkcore.io.ids import check_unique_ids, format_id_examples, locate_ids, match_ids
from spkcore.io.labels import LABEL_COLUMN_ALIASES
from spkcore.io.manifest import build_corpus, infer_sessions
from spkcore.io.tables import read_table
from spkcore.io.text import read_lines
from spkcore.types.corpus import Corpus
from spkcore.types.labels import LOCATION_COLUMNS
from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

LABEL_LIST_PATTERN = re.compile(r"(?P<key>utt|spk)2(?P<name>[a-z]\w*)")
NON_LABEL_LISTS = ("utt2spk", "spk2utt", "utt2dur", "utt2num_frames", "utt2num_samples", "utt2uniq")


def read_key_value_lines(path: Path, allow_empty_values: bool = False) -> list[tuple[str, str]]:
    """Read a list such as wav.scp or spk2utt. Each line has a key, and the rest of the line is its value."""
    entries = []
    for _, line in read_lines(path):
        key, *remainder = line.split(None, 1)
        if not remainder and not allow_empty_values:
            raise InputError(f"{path.name} has nothing after {key[:120]!r}.")
        entries.append((key, "".join(remainder)))
    if not entries:
        raise InputError(f"{path.name} is empty.")
    return entries


def _read_mapping(path: Path) -> pd.Series:
    """Read a key-value list with unique keys, as a series indexed by them."""
    keys, values = zip(*read_key_value_lines(path), strict=True)
    check_unique_ids(list(keys), path.name)
    return pd.Series(values, list(keys))


def _look_up_values(keys: pd.Series, mapping: pd.Series) -> np.ndarray:
    """Look up each key. A missing one gives ""."""
    values = np.append(mapping.to_numpy(), "")  # selected by the index -1 of a missing key
    return values[match_ids(keys, mapping.index)]


def join_label_lists(labels: pd.DataFrame, directory: Path) -> pd.DataFrame:
    """Add a column for each list such as spk2gender, utt2gender or utt2lang. `labels` has `id` and `speaker`."""
    columns = {}
    for path in sorted(directory.iterdir()):
        match = LABEL_LIST_PATTERN.fullmatch(path.name)
        if not match or path.name in NON_LABEL_LISTS or not path.is_file() or not path.stat().st_size:
            continue
        name = next(iter(find_columns([match["name"]], LABEL_COLUMN_ALIASES, path.name)), match["name"])
        if name not in (*labels, *LOCATION_COLUMNS, "seconds", "split"):
            mapping = pd.Series(dict(read_key_value_lines(path, allow_empty_values=True)), dtype="str")
            columns[name] = _look_up_values(labels["id" if match["key"] == "utt" else "speaker"], mapping)
    return labels.assign(**columns)


def _read_wav_scp(path: Path, allowed_root: Path | None) -> pd.DataFrame:
    entries = _read_mapping(path)
    base_directories = list_recipe_directories(path)
    rows = []
    for entry in entries:
        source = parse_decoder_command(entry[:-1], path.name) if entry.endswith("|") else AudioSource(entry)
        rows.append(source._replace(path=resolve_path(source.path, base_directories, allowed_root)))
    return pd.DataFrame(rows).assign(id=entries.index)


def _read_segments(path: Path, recordings: pd.DataFrame) -> pd.DataFrame:
    table = read_table(path)
    if table.column_count not in (4, 5):
        raise table.make_row_error(
            0, "a segment is written as: utterance recording start end, and optionally a channel"
        )
    recording_ids = table.parse_strings(1)
    start, end = table.parse_numbers([2, 3]).T
    segments = recordings.iloc[locate_ids(recording_ids, recordings["id"], "wav.scp")].reset_index(drop=True)
    if table.column_count == 5:
        channels = table.parse_numbers([4])[:, 0]
        is_selected = segments["side"] >= 0  # by the command, whose output then has only channel 0
        is_invalid = ~np.isin(channels, range(limits.MAX_CHANNELS)) | (is_selected & (channels != 0))
        if is_invalid.any():
            raise table.make_row_error(is_invalid.argmax(), "the recording has no such channel, counted from 0")
        segments["side"] = segments["side"].where(is_selected, channels.astype(int))
    return segments.assign(id=table.parse_strings(0), start=start, end=end, session=infer_sessions(recording_ids))


def _read_speakers(directory: Path) -> pd.Series | None:
    """Read the speaker of each id from utt2spk or, failing that, from spk2utt."""
    if (directory / "utt2spk").is_file():
        return _read_mapping(directory / "utt2spk")
    if (directory / "spk2utt").is_file():
        ids = _read_mapping(directory / "spk2utt").str.split().explode()
        check_unique_ids(ids, "spk2utt")
        return pd.Series(ids.index, ids)
    return None


def read_kaldi_directory(directory: Path, allowed_root: Path | None) -> Corpus:
    """Read wav.scp and, where present, segments, the speakers and the lists of `join_label_lists`."""
    columns = _read_wav_scp(directory / "wav.scp", allowed_root)
    if (directory / "segments").is_file():
        columns = _read_segments(directory / "segments", columns)
    notes = []
    columns["speaker"] = ""
    if (speakers := _read_speakers(directory)) is not None:
        columns["speaker"] = _look_up_values(columns["id"], speakers)
        unused_ids = speakers.index[match_ids(speakers.index, columns["id"]) < 0]
        if len(unused_ids):
            message = (
                f"utt2spk lists ids that have no recording: {format_truncated_list(unused_ids)}; the recordings have "
                f"ids such as {format_id_examples(columns['id'])}."
            )
            notes.append(Notice("unused_labels", message))
    return build_corpus(directory.name, join_label_lists(columns, directory), notes)
