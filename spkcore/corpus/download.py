"""Downloading subsets of LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0)."""

import os
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from spkcore.storage.atomic import rename_path
from spkcore.utils.errors import InputError
from spkcore.utils.paths import get_workspace_directory
from spkcore.utils.progress import ProgressCallback, ignore_progress

LIBRISPEECH_URL = "https://www.openslr.org/resources/12"
LIBRISPEECH_SUBSETS = {  # SHA-256, as torchaudio lists them
    "dev-clean": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
    "dev-other": "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
    "test-clean": "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    "train-clean-100": "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
    "train-clean-360": "146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf",
}
MEGABYTE = 1 << 20


@dataclass
class _ProgressBarAdapter:
    """Implements pooch's progress bar interface, and reports megabytes to a callback."""

    stage: str
    progress: ProgressCallback
    total: int = 0  # in bytes; pooch sets it
    received_bytes: int = 0

    def update(self, byte_count: int) -> None:
        self.received_bytes += byte_count
        total_bytes = max(self.total, self.received_bytes)
        self.progress(self.stage, self.received_bytes // MEGABYTE, total_bytes // MEGABYTE)

    def reset(self) -> None:
        self.received_bytes = 0

    def close(self) -> None:
        self.reset()


def describe_http_error(error: Exception) -> str:
    """Return the cause of an error of any HTTP client, in a few words."""
    for candidate in (error, error.__cause__):
        if (response := getattr(candidate, "response", None)) is not None:
            return f"the server answered with status {response.status_code}"
    return f"the request failed with a {type(error.__cause__ or error).__name__}"


def download_librispeech(
    subset: str, output_directory: Path | None = None, progress: ProgressCallback = ignore_progress
) -> Path:
    """Download, verify and extract a subset, unless it exists. Returns `output_directory`/LibriSpeech/`subset`.

    The environment variable `SPKCORE_LIBRISPEECH_URL` names a mirror of `LIBRISPEECH_URL`.
    """
    if subset not in LIBRISPEECH_SUBSETS:
        raise InputError(f"There is no LibriSpeech subset {subset!r}: choose from {', '.join(LIBRISPEECH_SUBSETS)}.")
    root = (output_directory or get_workspace_directory() / "downloads") / "LibriSpeech"
    subset_directory = root / subset
    if subset_directory.is_dir():
        return subset_directory
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f".{subset}.lock"):
            if not subset_directory.is_dir():  # another process may have held the lock
                _download_subset(subset, root, progress)
    except OSError as error:
        raise InputError(f"Cannot write {subset} into {root}: {error.strerror or error}.") from None
    return subset_directory


def _download_subset(subset: str, root: Path, progress: ProgressCallback) -> None:
    staging_directory = root / f".{subset}"  # a fixed name, so that a killed process's files are replaced
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        archive_path = _download_archive(subset, staging_directory, progress)
        _extract_regular_files(archive_path, staging_directory, f"Unpacking {subset} (MB)", progress)
        extracted_root = staging_directory / "LibriSpeech"
        for metadata_path in extracted_root.glob("*.TXT"):
            rename_path(metadata_path, root / metadata_path.name)
        rename_path(extracted_root / subset, root / subset)  # last, so that a subset directory that exists is complete
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _download_archive(subset: str, output_directory: Path, progress: ProgressCallback) -> Path:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    url = f"{(os.environ.get('SPKCORE_LIBRISPEECH_URL') or LIBRISPEECH_URL).rstrip('/')}/{subset}.tar.gz"
    progress_bar = _ProgressBarAdapter(f"Downloading {subset} (MB)", progress)
    downloader = pooch.HTTPDownloader(progressbar=progress_bar, chunk_size=MEGABYTE)
    try:
        return Path(pooch.retrieve(url, LIBRISPEECH_SUBSETS[subset], path=output_directory, downloader=downloader))
    except requests.RequestException as error:
        raise InputError(f"Cannot download {url}: {describe_http_error(error)}.") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"The download of {url} was discarded, because its SHA-256 checksum is wrong.") from None


def _extract_regular_files(archive_path: Path, output_directory: Path, stage: str, progress: ProgressCallback) -> None:
    """Extract file contents alone: no links, devices or permissions. tarfile's own filters need Python 3.11.4."""
    total_megabytes = archive_path.stat().st_size // MEGABYTE
    with archive_path.open("rb") as archive_file, tarfile.open(fileobj=archive_file, mode="r|gz") as archive:
        for member in archive:
            path = (output_directory / member.name).resolve()
            if not path.is_relative_to(output_directory.resolve()):
                raise InputError(f"The archive's member {member.name!r} lies outside the output directory.")
            if member.isfile() and (content := archive.extractfile(member)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())
            progress(stage, archive_file.tell() // MEGABYTE, total_megabytes)
