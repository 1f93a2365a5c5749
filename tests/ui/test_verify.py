import pytest

from spkcore import bundle
from spkcore.ui.common.display import escape_markdown
from spkcore.ui.verify import people
from spkcore.utils.paths import get_workspace_directory
from spkcore.workspace.workspace import Workspace

EXPECTED_WARNINGS = {"phone-gsm.wav": "narrow", "phone-ulaw.sph": "narrow", "clipped.flac": "clipped"}
CLIP_PATHS = bundle.list_example_clips()


def upload_recordings(app, key, *named_contents):
    uploader = next(widget for widget in app.file_uploader if widget.key.startswith(key))
    files = [(name, content, "audio/wav") for name, content in named_contents]
    uploader.set_value(files[0] if key == "test" else files).run()
    assert not app.exception


def test_uploaded_reference_recordings_match_the_library(open_model_page, shared, demo_system, list_workspace_files):
    enrollment_path = shared / "recordings" / "enrol.flac"
    enrollment = demo_system.embed_recording(enrollment_path, voice="all")
    app = open_model_page("verify")
    upload_recordings(app, "enrolment", ("audio.wav", enrollment_path.read_bytes()))
    for path in sorted((shared / "recordings").glob("*/*")):
        upload_recordings(app, "test", (path.name, path.read_bytes()))
        if path.parent.name in ("refuse", "public"):
            assert not app.metric
            assert app.radio or app.error[0].value.startswith(escape_markdown(path.name))
            continue
        channel = None
        if path.name.startswith("two-speakers"):
            assert not app.metric
            channel = 1
            app.radio[0].set_value(channel).run()
        for radio in app.radio:
            if radio.key.startswith("voice"):  # a model of synthetic voices may split a real one
                radio.set_value("all").run()
        expected = demo_system.verify_speaker(enrollment, path, channel=channel, voice="all")
        assert app.metric[0].value == f"{expected.llr:+.2f}"
        if path.name in EXPECTED_WARNINGS:
            assert EXPECTED_WARNINGS[path.name] in app.warning[-1].value
    assert not list_workspace_files()


def test_uploads_with_equal_names_stay_distinct_and_an_invalid_one_blocks_the_decision(open_model_page, demo_system):
    paths = [CLIP_PATHS[name] for name in ("john-1", "cori-1", "john-2")]
    files = [("audio.wav", path.read_bytes()) for path in paths]
    expected_score = f"{demo_system.verify_speaker(paths[:2], paths[2]).llr:+.2f}"
    app = open_model_page("verify")
    app.click_button("Try two examples")
    upload_recordings(app, "enrolment", *files[:2])  # these replace the example
    assert app.metric[0].value == expected_score
    upload_recordings(app, "enrolment", ("audio.wav", b"no"))
    assert not app.metric
    assert app.error[0].value.startswith(escape_markdown("audio.wav (3) is not audio"))
    [button for button in app.button if button.label == "Remove"][2].click().run()
    assert app.metric[0].value == expected_score


def test_prior_changes_the_threshold_and_tuned_model_changes_the_score(open_model_page):
    app = open_model_page("verify")
    app.click_button("Try two examples")
    initial_score = app.metric[0].value
    assert "only synthetic voices" in app.warning[0].value
    assert app.metric[1].value == "+3.48"
    assert app.number_input("odds").set_value(0.5).run().metric[1].value == "+0.00"
    assert app.selectbox("listener").select("tuned").run().metric[0].value != initial_score
    app.open_page("explore", corpus="Synthetic").open_page("verify", listener="Tuned in Explore")
    assert "cannot read audio" in app.error[0].value


@pytest.mark.parametrize("task", ["Verify", "Identify", "People"])
def test_no_task_starts_with_a_recording(open_model_page, task):
    app = open_model_page("verify", task=task)
    assert not app.metric
    assert "Remove" not in [button.label for button in app.button]


def test_many_people_are_listed_by_name_and_searched(open_model_page, demo_system, monkeypatch):
    monkeypatch.setattr(people, "MAX_LISTED_SPEAKERS", 2)
    repository = Workspace(get_workspace_directory()).enrollments
    utterance = demo_system.embed_recording(CLIP_PATHS["john-1"]).utterance
    ids = {name: repository.enroll_speaker(name, [utterance]).entry.id for name in ("Ben", "anna", "Cy", "Ann")}

    def list_displayed_names(app):
        return [name for button in app.button for name, entry_id in ids.items() if entry_id in (button.key or "")]

    app = open_model_page("verify", task="People")
    assert list(dict.fromkeys(list_displayed_names(app))) == ["Ann", "anna"]
    app.text_input("person-query").set_value("CY").run()
    assert set(list_displayed_names(app)) == {"Cy"}
