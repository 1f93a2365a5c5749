"""Removal of local directories from a model as it is saved, because models are shared and paths name their owner."""

import re
from typing import Any

_ROOT = r"(?<![^\s'\"(=])(?:[A-Za-z]:|~)?[/\\]+(?!\s)"
# A directory's name may contain spaces, so the path ends only at a file suffix, a closing delimiter or another path.
_PATH_END = r"\.\w{1,5}[\s:,'\"]|[:'\"][\s,.]|\s['\"]?[/\\]"
_DIRECTORY = rf"(?:(?!{_PATH_END})[^/\\\n])+[/\\]+(?=[^\s/\\])"
_LEADING_DIRECTORIES = re.compile(rf"{_ROOT}(?:{_DIRECTORY})+")
SPEAKERS_KEY = "speakers"  # labels, which must stay equal to those of the training corpus


def remove_directories(content: Any) -> Any:
    """Shorten each absolute path in the strings of a JSON value to its last component."""
    if isinstance(content, str):
        return _LEADING_DIRECTORIES.sub("", content)
    if isinstance(content, dict):
        return {key: value if key == SPEAKERS_KEY else remove_directories(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [remove_directories(value) for value in content]
    return content
