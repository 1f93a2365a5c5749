"""Locations of the user's workspace and its cache."""

import os
from pathlib import Path

import platformdirs


def get_workspace_directory() -> Path:
    """Return `SPKCORE_HOME`, or the platform's application data directory. The directory is not created."""
    directory = os.environ.get("SPKCORE_HOME") or platformdirs.user_data_dir("spkcore")
    return Path(directory).expanduser().absolute()


def get_cache_directory() -> Path:
    """Return the subdirectory of the workspace whose content can be recomputed, and so may be deleted."""
    return get_workspace_directory() / "cache"
