"""Deciding which level of a directory tree holds the speakers, and the choices to offer where that is ambiguous."""

import re
import shlex
from typing import NamedTuple

import pandas as pd

from spkcore.io.labels import classify_split, parse_sex
from spkcore.io.path_pattern import match_path_pattern
from spkcore.utils.errors import InputError
from spkcore.utils.text import format_truncated_list

# Directory names. dr1 to dr8 are TIMIT's dialect regions.
GROUPING_PATTERN = re.compile(r"(?i)wavs?(\d\d\w*)?|aac|flac|mp[34]|audios?|clips|data|dr[1-8]")
ENROLLMENT_PATTERN = re.compile(r"(?i)enroll?(ment)?")
PART_PATTERN = re.compile(r"(?i)(part|dis[ck]|cd|dvd|set|batch|fold|group|mic|site|region|vol(ume)?)[-_ ]?\d+")
SPEAKER_PATTERN = re.compile(r"(?i)((speaker|spkr?|actor|subject|user|person)[-_ ]?\w?\d+|(id|p|s)\d{3,})")
DATE_REGEX = r"(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d"
NUMBERED_SESSION_REGEX = r"(?i:session|sess?|day|take|visit|week|chapter|video|call|rec|recording)[-_ ]?\d+"
SESSION_PATTERN = re.compile(rf"{DATE_REGEX}.*|{NUMBERED_SESSION_REGEX}|[sS]?\d")
CONDITION_PATTERN = re.compile(  # a directory for one session, emotion or channel of many speakers
    rf"(?i){DATE_REGEX}|{NUMBERED_SESSION_REGEX}|(.*[-_ ])?"
    r"(neutral|calm|happy|happiness|sad(ness)?|angry|anger|fear(ful)?|disgust(ed)?|surprised?"
    r"|clean|noisy|quiet|near|far|(tele|micro)?phone|headset|whisper(ed)?|read|spontaneous)"
)
# Paths below the speaker level, in VoxCeleb or LibriSpeech.
KNOWN_PATH_PATTERN = re.compile(r"id\d{5}/|(\d+)/(\d+)/\1-\2-")

# Path patterns that are offered as choices.
SPEAKER_SESSION_REGEX = rf"(?P<speaker>[^/]+?)[-_ ](?P<session>{DATE_REGEX}[^/]*|{NUMBERED_SESSION_REGEX})/"
SIMPLE_PATTERNS = (
    "{speaker}-{session}/**",
    "{speaker}_{session}/**",
    "{speaker}-20{session}/**",
    "{speaker}-*",
    "{speaker}_*",
    "{speaker}/*",
)
CANDIDATE_PATTERNS = (
    SPEAKER_SESSION_REGEX,
    r"(?P<speaker>id\d{5})",
    "{speaker}/*",
    r"(?P<speaker>[^/_ -]+)[_ -][^/]*$",
)

MAX_GROUP_COUNT = 12  # more directories than this are not devices, languages or emotions
FEW_DIRECTORIES = 3
MAX_CANDIDATE_LEVELS = 3


class SpeakerCandidate(NamedTuple):
    """A value of `read_corpus`'s `speaker_level` or `path_pattern`, and the speakers that it gives."""

    speaker_level: int | None
    path_pattern: str | None
    speakers: list[str]

    def format_option(self) -> str:
        """Return the command-line option that selects this candidate."""
        if self.path_pattern:
            return f"--path-pattern {shlex.quote(self.path_pattern)}"
        return f"--speaker-level {self.speaker_level}"

    def format_speakers(self) -> str:
        """Return the number of speakers, with examples."""
        noun = "speaker" if len(self.speakers) == 1 else "speakers"
        return f"{len(self.speakers):,} {noun}: {format_truncated_list(self.speakers, 3)}"


class SpeakerChoiceError(InputError):
    """A directory tree has several plausible sets of speakers, which `candidates` lists."""

    def __init__(self, source_name: str, candidates: list[SpeakerCandidate]) -> None:
        choices = " or ".join(f"{choice.format_option()} ({choice.format_speakers()})" for choice in candidates)
        super().__init__(f"The directories of {source_name} do not show who the speakers are: choose {choices}.")
        self.candidates = candidates


class DirectoryTree:
    """The directories of sorted relative paths. A level's `index` counts from 0."""

    def __init__(self, relative_paths: list[str]) -> None:
        self.paths = relative_paths
        self.directories = [path.split("/")[:-1] for path in relative_paths]
        self.depth = max(map(len, self.directories))

    def get_row_names(self, index: int) -> list[str]:
        """Return each path's directory at a level, or "" if the path is shorter."""
        return [parts[index] if len(parts) > index else "" for parts in self.directories]

    def get_names(self, index: int) -> set[str]:
        """Return the distinct directory names of a level."""
        return set(self.get_row_names(index)) - {""}

    def has_known_layout(self, index: int) -> bool:
        """Test whether every path continues from this level as in VoxCeleb or LibriSpeech."""
        return all(KNOWN_PATH_PATTERN.match(path.split("/", index)[-1]) for path in self.paths)


def _classify_directory(name: str) -> str | None:
    return "eval" if ENROLLMENT_PATTERN.fullmatch(name) else classify_split(name)


def _all_match(pattern: re.Pattern[str], names: set[str]) -> bool:
    return bool(names) and all(map(pattern.fullmatch, names))


def skip_upper_levels(tree: DirectoryTree, max_index: int) -> tuple[int, dict[str, list[str]]]:
    """Return the first level that may hold speakers, and the `split` and `sex` columns that the levels above give.

    A level is skipped if it names splits or sexes, or only groups files, as `wav` or a single top directory does.
    """
    columns = {}
    for index in range(max_index):
        names = tree.get_names(index)
        splits = set(map(_classify_directory, names))
        if None not in splits:
            if len(splits) > 1:
                row_names = tree.get_row_names(index)
                columns["split"] = [
                    "test" if ENROLLMENT_PATTERN.fullmatch(name) else name or "train" for name in row_names
                ]
        elif all(map(parse_sex, names)):
            columns["sex"] = tree.get_row_names(index)
        elif _all_match(GROUPING_PATTERN, names):
            continue
        elif len(names) > 1 or index + 1 == tree.depth or tree.has_known_layout(index):
            return index, columns
    return max_index, columns


def assign_mixed_splits(tree: DirectoryTree, index: int) -> dict[str, list[str]]:
    """Return the `split` column of a level above the speakers where only some names are splits, as in `data, eval`."""
    splits = {name: "eval" if _classify_directory(name) == "eval" else "train" for name in tree.get_names(index)}
    if "eval" not in splits.values() or len(splits) > MAX_GROUP_COUNT:
        return {}
    return {"split": [splits.get(name, "train") for name in tree.get_row_names(index)]}


def _has_speakers_below(tree: DirectoryTree, index: int) -> bool:
    """Test whether the directories at `index` could be groups of speakers, and not speakers with sessions."""
    names = tree.get_names(index)
    if _all_match(SPEAKER_PATTERN, names):
        return False
    lower_levels = [tree.get_names(lower_index) for lower_index in range(index + 1, tree.depth)]
    lower_levels = [level for level in lower_levels if not _all_match(GROUPING_PATTERN, level)]
    if any(_all_match(SPEAKER_PATTERN, level) for level in lower_levels):
        return True
    if not lower_levels or all(_all_match(SESSION_PATTERN, level) for level in lower_levels):
        return False
    lower_name_count = max(map(len, lower_levels))
    if len(names) <= FEW_DIRECTORIES:
        return len(set(map(tuple, tree.directories))) > len(names)
    are_numbered_ids = all(re.search(r"\d", name) for name in names) and not _all_match(PART_PATTERN, names)
    return len(names) <= MAX_GROUP_COUNT and lower_name_count > len(names) and not are_numbered_ids


def _is_ambiguous(tree: DirectoryTree, index: int) -> bool:
    names = tree.get_names(index)
    if not names:  # the files lie directly in directories such as Train and Test
        return index > 0 and len(tree.get_names(index - 1)) > 1
    if tree.has_known_layout(index):
        return False
    has_structural_name = any(
        GROUPING_PATTERN.fullmatch(name) or _classify_directory(name) in ("train", "eval") for name in names
    )
    if has_structural_name and len(names) <= MAX_GROUP_COUNT:
        return True
    if 2 * sum(bool(CONDITION_PATTERN.fullmatch(name)) for name in names) > len(names) > 1:
        return True
    users = match_path_pattern(SPEAKER_SESSION_REGEX, [f"{name}/" for name in names])["speaker"].dropna()
    return not users.is_unique or _has_speakers_below(tree, index)


def _simplify_pattern(pattern: str, labels: pd.DataFrame, paths: list[str]) -> str:
    """Return a pattern without regular expressions that gives the same speakers and columns, if there is one."""
    for simple_pattern in SIMPLE_PATTERNS:
        simple_labels = match_path_pattern(simple_pattern, paths)
        if list(simple_labels) == list(labels) and simple_labels["speaker"].equals(labels["speaker"]):
            return simple_pattern
    return pattern


def _list_candidates(tree: DirectoryTree, index: int) -> list[SpeakerCandidate]:
    """List the levels from `index` on, and the patterns that match every path. No two give the same speakers."""
    candidates_by_speakers: dict[tuple[str, ...], SpeakerCandidate] = {}
    for level_index in range(min(index, tree.depth - 1), min(index + MAX_CANDIDATE_LEVELS, tree.depth)):
        names = tree.get_names(level_index)
        if not _all_match(GROUPING_PATTERN, names):
            candidate = SpeakerCandidate(level_index + 1, None, sorted(names))
            candidates_by_speakers.setdefault(tuple(tree.get_row_names(level_index)), candidate)
    for pattern in CANDIDATE_PATTERNS:
        labels = match_path_pattern(pattern, tree.paths)
        speakers = labels["speaker"]
        if speakers.notna().all() and not speakers.is_unique and speakers.nunique() > 1:
            candidate = SpeakerCandidate(None, _simplify_pattern(pattern, labels, tree.paths), sorted(set(speakers)))
            candidates_by_speakers.setdefault(tuple(speakers), candidate)
    return list(candidates_by_speakers.values())


def check_speaker_level(tree: DirectoryTree, index: int, source_name: str) -> None:
    """Raise SpeakerChoiceError unless the level `index` is the only plausible one for the speakers."""
    if _is_ambiguous(tree, index) and len(candidates := _list_candidates(tree, index)) > 1:
        raise SpeakerChoiceError(source_name, candidates)
