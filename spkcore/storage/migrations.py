"""Migrations from older file formats. They operate on raw JSON content, before it is decoded into records.

Format 4 stores a notice as a code and a text. Formats 1 to 3 stored the text alone, which loads with the code
`UNSPECIFIED` unless `LEGACY_NOTICE_PATTERNS` matches it. The changes to stored systems are in system_migration.py.
"""

import re
from typing import Any

import numpy as np

from spkcore.storage.system_migration import upgrade_system

LEGACY_NOTICE_PATTERNS = {
    "synthetic_voices": "These voices are synthetic: ",
    "labels_from_directories": "Folders gave the labels: ",
    "unlabeled_recordings": r"[\d,]+ of [\d,]+ recordings in .* have no speaker: ",
}
"""For each code that is tested after loading, the start of its text in formats 1 to 3."""


def migrate_content(kind: str, version: int, content: Any, arrays: dict[int, np.ndarray]) -> Any:
    """Return the content of a file of format `version` in the current format. `content` may be modified."""
    if version < 4:
        if kind == "System":
            content = upgrade_system(content, arrays.__getitem__)
        record = content["facts"] if kind == "Card" else content
        if "notes" in record:
            record["notes"] = [_upgrade_notice(text) for text in record["notes"]]
    return content


def _upgrade_notice(text: str) -> str | dict[str, str]:
    for code, pattern in LEGACY_NOTICE_PATTERNS.items():
        if re.match(pattern, text):
            return {"code": code, "text": text}
    return text
