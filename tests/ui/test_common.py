"""Workspace entries and sessions, across pages."""

from spkcore import bundle
from spkcore.workspace.repository import METADATA_FILE


def enroll_example(workspace, system, name):
    recording = system.embed_recording(bundle.list_example_clips()["john-1"])
    return workspace.enrollments.enroll_speaker(name, [recording.utterance]).entry


def list_entry_titles(app):
    return [element.value for element in app.run().markdown if element.value.startswith("**")]


def test_pages_run_with_corrupt_entries_and_can_delete_them(open_model_page, workspace, demo_training, demo_directory):
    corpus_entry = workspace.corpora.add_path(str(demo_directory))
    speaker_entry = enroll_example(workspace, demo_training.system, "Anna")
    model_entry = workspace.models.save_model("m", demo_training.system, demo_training.vector_sets)
    with workspace.jobs.create_entry("job") as job_entry:
        pass
    for entry in (corpus_entry, speaker_entry, job_entry, model_entry):
        (entry.directory / METADATA_FILE).write_bytes(b"")

    app = open_model_page("train")
    app.click_button("Discard")
    app.open_page("train", make="Adapt")
    app.open_page("verify", task="Identify")
    app.open_page("corpora").button(f"open-{corpus_entry.id}").click().run()
    app.click_button("Delete permanently")
    assert not workspace.corpora.list_entries()
    assert not workspace.jobs.list_entries()


def test_public_server_accepts_no_paths_and_isolates_sessions(
    open_model_page, set_server_address, workspace, demo_system
):
    enroll_example(workspace, demo_system, "Owner")
    assert "On this machine" in [tab.label for tab in open_model_page("corpora").tabs]
    set_server_address("0.0.0.0")
    app = open_model_page("corpora", **{"from": "On this machine"})
    assert [tab.label for tab in app.tabs] == ["Upload", "Synthetic demo"]
    assert [text_input.label for text_input in app.text_input] == ["A pattern on the path", "Name"]

    first_session = open_model_page("verify", task="People")
    second_session = open_model_page("verify", task="People")
    clip_content = bundle.list_example_clips()["john-1"].read_bytes()
    first_session.file_uploader[0].set_value([("anna.opus", clip_content, "audio/ogg")]).run()
    first_session.text_input[0].set_value("Anna")
    first_session.click_button("Enrol")
    assert list_entry_titles(first_session) == ["**Anna**"]
    assert list_entry_titles(second_session) == []
    assert [entry.name for entry in workspace.enrollments.list_entries()] == ["Owner"]
