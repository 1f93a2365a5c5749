import zipfile

import pytest

from spkcore.storage.archive import HEADER_NAME, compute_digest
from spkcore.utils.errors import InputError
from spkcore.workspace.repository import METADATA_FILE
from spkcore.workspace.workspace import Workspace

SPECIAL_NAMES = ["=1+1", "<b>x</b>", "../x", "/x", "CON", ".", "lock", "Zoë"]


def test_names_are_stored_as_text_and_never_as_paths(workspace, demo_corpus, demo_system, list_workspace_files):
    utterance = demo_system.embed_recording(demo_corpus.labels["path"][0]).utterance
    for name in SPECIAL_NAMES:
        workspace.enrollments.enroll_speaker(name, [utterance])
    entries = Workspace(workspace.directory).enrollments.list_entries()
    assert [entry.name for entry in entries] == SPECIAL_NAMES[::-1]
    for path in list_workspace_files():
        assert path.parents[1] == workspace.enrollments.directory
        assert len(path.parent.name) == 32


def test_names_stay_unique(workspace, demo_system):
    models = workspace.models
    first = models.save_model("a", demo_system)
    second = models.save_model(" a ", demo_system)
    assert second.name == "a (2)"
    for name, message in [("a", "is taken"), ("  ", "Give it a name"), ("x" * 201, "the limit is 200")]:
        with pytest.raises(InputError, match=message):
            models.rename_entry(second, name)
    models.rename_entry(second, "b")
    models.delete_entry(first)
    models.delete_entry(first)  # a second browser tab can repeat the request
    with pytest.raises(InputError, match="has been deleted"):
        models.rename_entry(first, "c")
    assert [entry.name for entry in models.list_entries()] == ["b"]
    assert compute_digest(models.load_model(second)) == compute_digest(demo_system)


def test_unreadable_entry_is_listed_with_error_and_can_only_be_deleted(workspace, demo_system, list_workspace_files):
    models = workspace.models
    damaged, newer, _ = (models.save_model(name, demo_system) for name in "abc")
    (damaged.directory / METADATA_FILE).write_bytes(b"x")
    with zipfile.ZipFile(newer.directory / METADATA_FILE, "w") as archive:
        archive.writestr(HEADER_NAME, '{"version": 99}')
    with pytest.raises(InputError, match="upgrade"):
        models.rename_entry(newer, "d")
    assert "damaged" in models.get_entry(damaged.id).error
    assert "upgrade" in models.get_entry(newer.id).error
    assert models.list_entries()[0].name == "c"
    for entry in models.list_entries():
        models.delete_entry(entry)
    assert not list_workspace_files()
