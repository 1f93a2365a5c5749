"""Validation and extraction of zip archives."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from spkcore.io.files import check_uncompressed_size, translate_read_errors
from spkcore.storage.atomic import rename_path
from spkcore.utils import limits
from spkcore.utils.errors import InputError

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, NotImplementedError)
SUPPORTED_COMPRESSION = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED_FLAG = 0x1
MAX_MEMBER_DEPTH = 50


def check_zip_limits(path: Path, archive: zipfile.ZipFile) -> None:
    """Reject an archive that exceeds the limits, or whose compression would not enforce its declared sizes."""
    members = archive.infolist()
    limits.check_limit(len(members), limits.MAX_RECORDINGS, path.name, "files")
    check_uncompressed_size(path, sum(member.file_size for member in members))
    for member in members:
        if member.flag_bits & ENCRYPTED_FLAG or member.compress_type not in SUPPORTED_COMPRESSION:
            raise InputError(f"{path.name} has a password or an unusual compression: unpack it first.")


def _normalize_member_names(path: Path, archive: zipfile.ZipFile) -> None:
    """Convert backslashes in place, and reject a member outside the archive's root."""
    for member in archive.infolist():
        member_path = PureWindowsPath(member.filename)
        if member_path.anchor or ".." in member_path.parts or len(member_path.parts) > MAX_MEMBER_DEPTH:
            raise InputError(f"{path.name} holds {member.filename!r}, which leads outside the archive or too deep.")
        member.filename = member.filename.replace("\\", "/")


def _extract_atomically(path: Path, archive: zipfile.ZipFile, output_directory: Path) -> None:
    parent_directory = output_directory.parent
    parent_directory.mkdir(parents=True, exist_ok=True)
    byte_count = sum(member.file_size for member in archive.infolist())
    if byte_count > shutil.disk_usage(parent_directory).free:
        raise InputError(f"{path.name} unpacks to {byte_count:,} bytes, more than is free in {parent_directory}.")
    with tempfile.TemporaryDirectory(dir=parent_directory, prefix=".") as temporary_directory:
        staging_directory = Path(temporary_directory, "files")
        archive.extractall(staging_directory, [member for member in archive.infolist() if member.filename])
        rename_path(staging_directory, output_directory)


def extract_zip(path: Path, parent_directory: Path) -> Path:
    """Extract an archive atomically into a subdirectory named by its digest. Symbolic links become plain files."""
    with (
        translate_read_errors(path, "a zip archive", *ZIP_ERRORS),
        path.open("rb") as file,
        zipfile.ZipFile(file) as archive,
    ):
        check_zip_limits(path, archive)
        _normalize_member_names(path, archive)
        file.seek(0)
        output_directory = parent_directory / hashlib.file_digest(file, "sha256").hexdigest()[:32]
        try:
            if not output_directory.exists():
                _extract_atomically(path, archive, output_directory)
        except OSError as error:
            if not output_directory.exists():  # otherwise a concurrent process has extracted it
                raise InputError(f"Cannot unpack {path.name}: {error.strerror or error}.") from None
    return output_directory
