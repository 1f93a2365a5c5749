import itertools
import os
import stat
import threading
from pathlib import Path

import numpy as np
import pytest

from spkcore.io import embeddings
from spkcore.io.embeddings import read_vectors, write_vectors
from spkcore.storage import atomic
from spkcore.storage.atomic import write_atomically
from spkcore.storage.file_kinds import SCORES
from spkcore.storage.outputs import write_bytes_output
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError

SCORE_LINE = b"a b 0.5\n"


def build_vector_set(version):
    """Return vectors whose values, ids and speakers all show `version`."""
    labels = build_label_table({"id": [f"{version}a", f"{version}b"], "speaker": str(version)})
    return VectorSet(np.array([[version, 0.5], [version, 1.5]], np.float32), labels)


def read_version(path):
    """Return the version that every part of the file shows, or None if the file is refused."""
    try:
        vector_set = read_vectors(path)
    except InputError:
        return None
    version = int(vector_set.vectors[0, 0])
    assert vector_set.labels["id"].tolist() == [f"{version}a", f"{version}b"]
    assert set(vector_set.labels["speaker"]) == {str(version)}
    return version


@pytest.mark.parametrize("target_exists", [True, False])
def test_write_follows_symbolic_link(tmp_path, target_exists):
    target = tmp_path / "target"
    if target_exists:
        target.write_bytes(b"a b 0.1\n")
    (tmp_path / "link").symlink_to("target")
    write_bytes_output(tmp_path / "link", SCORE_LINE, SCORES)
    assert (tmp_path / "link").is_symlink()
    assert target.read_bytes() == SCORE_LINE


def test_write_refuses_symbolic_link_loop(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="symbolic links"):
        write_bytes_output(tmp_path / "loop", SCORE_LINE, SCORES)


@pytest.mark.parametrize("suffix", [".npy", ".scp"])
def test_linked_vectors_keep_their_labels(tmp_path, suffix):
    target, link = tmp_path / f"target{suffix}", tmp_path / f"link{suffix}"
    write_vectors(target, build_vector_set(1))
    link.symlink_to(target)
    for version, path in enumerate([link, target], 2):
        write_vectors(path, build_vector_set(version))
        assert read_version(target) == read_version(link) == version


def test_write_into_pipe_and_device(tmp_path):
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    reader = os.open(pipe_path, os.O_RDONLY | os.O_NONBLOCK)
    write_bytes_output(pipe_path, SCORE_LINE, SCORES)
    assert os.read(reader, 100) == SCORE_LINE
    assert pipe_path.is_fifo()
    os.close(reader)

    controller, terminal = os.openpty()
    write_bytes_output(os.ttyname(terminal), SCORE_LINE, SCORES)
    assert os.read(controller, 100).split() == SCORE_LINE.split()
    os.close(controller)
    os.close(terminal)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_write_keeps_permissions(tmp_path, mode):
    path = tmp_path / "file"
    path.touch()
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == mode


@pytest.mark.parametrize("suffix", [".npy", ".ark", ".scp"])
def test_interrupted_rewrite_keeps_old_version(tmp_path, monkeypatch, suffix):
    """Interrupt after each rename in turn. What a reader finds at each is also what a killed process would leave."""
    path = tmp_path / f"out{suffix}"
    write_vectors(path, build_vector_set(1))
    file_names = {file.name for file in tmp_path.iterdir()}
    rename_path = atomic.rename_path

    def rename_and_interrupt(source, target):
        rename_path(source, target)
        assert read_version(path) in (1, 2, None)
        if next(remaining_renames) == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(atomic, "rename_path", rename_and_interrupt)
    for rename_index in range(2 * len(file_names)):
        remaining_renames = itertools.count(rename_index, -1)
        with pytest.raises(KeyboardInterrupt):
            write_vectors(path, build_vector_set(2))
        assert read_version(path) == 1
        assert {file.name for file in tmp_path.iterdir()} == file_names


def test_reader_refuses_vectors_replaced_before_their_labels_are_read(tmp_path, monkeypatch):
    path = tmp_path / "out.npy"
    write_vectors(path, build_vector_set(1))
    find_label_file = embeddings.find_label_file

    def rewrite_and_find(*arguments):
        write_vectors(path, build_vector_set(2))
        return find_label_file(*arguments)

    monkeypatch.setattr(embeddings, "find_label_file", rewrite_and_find)
    with pytest.raises(InputError, match="was replaced"):
        read_vectors(path)


def test_write_waits_for_reader_as_on_windows(tmp_path, monkeypatch):
    path = tmp_path / "status"
    path.write_text("old")
    replace_path = Path.replace

    def replace_unless_open(source, target):
        if not reader.closed:
            threading.Thread(target=reader.close).start()
            raise PermissionError(13, "Access is denied")
        return replace_path(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    with path.open() as reader, write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert path.read_text() == "new"
