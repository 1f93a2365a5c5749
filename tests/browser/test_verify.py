import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from spkcore import bundle
from spkcore.audio.decode import decode_audio
from spkcore.system.decisions import SPOOFING_DISCLAIMER
from spkcore.system.model import read_model

CLIP_PATHS = bundle.list_example_clips()
PHONE_VIEWPORT = {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def model():
    return read_model()


def select_task(tab, task):
    tab.get_by_key("task").get_by_text(task).click()
    tab.wait_until_idle()


def upload_files(tab, key, *paths):
    tab.wait_until_idle().get_by_key(f"{key}-upload").locator("input").set_input_files(paths)
    expect(tab.get_by_key(f"{key}-card").locator("strong").last).to_contain_text(paths[-1].name)


def enroll_person(tab, name):
    tab.wait_until_idle().page.get_by_role("textbox", name="Name").fill(name)
    tab.page.get_by_role("button", name="Enrol", exact=True).click()


def get_heading(tab):
    return tab.get_by_key("decision").get_by_role("heading")


def test_only_chosen_recordings_are_decided_across_tasks_pages_and_a_reload(open_tab, model):
    tab = open_tab("verify?odds=0.5")
    expect(get_heading(tab)).to_have_text("No decision yet")
    expect(tab.get_by_text(SPOOFING_DISCLAIMER)).to_be_visible()
    tab.click_control("Try two examples")
    expect(get_heading(tab)).to_have_text("Same speaker")

    enrollment_paths = [CLIP_PATHS["cori-1"], CLIP_PATHS["cori-2"]]
    upload_files(tab, "enrolment", *enrollment_paths)
    upload_files(tab, "test", CLIP_PATHS["john-1"])
    expect(get_heading(tab)).to_have_text("Different speakers")
    expect(tab.get_by_text("This trial")).to_have_count(0)
    tab.get_by_text("Technical figures").click()
    expected_llr = model.verify_speaker(enrollment_paths, CLIP_PATHS["john-1"]).llr
    expect(tab.get_metric("Score")).to_have_text(f"{expected_llr:+.2f}")
    expect(tab.get_metric("Threshold")).to_have_text("+0.00")
    expect(tab.get_by_key("evidence").get_by_text("This trial")).to_be_visible()

    def check_uploads_remain():
        expect(get_heading(tab)).to_have_text("Different speakers")
        names = tab.page.locator("[class*=-card]:not([data-retained]) strong")
        expect(names).to_have_text(["cori-1.opus", "cori-2.opus", "john-1.opus"])

    select_task(tab, "People")
    expect(tab.page.get_by_role("button", name="Enrol", exact=True)).to_be_disabled()
    select_task(tab, "Verify")
    check_uploads_remain()
    tab.open_page("Corpora")
    tab.wait_until_idle().go_back()
    check_uploads_remain()
    expect(get_heading(tab.reload())).to_have_text("No decision yet")


def test_channel_and_voice_are_chosen_and_retained(open_tab, shared, model, tmp_path):
    channels = [decode_audio(CLIP_PATHS[name], 16000).samples[:96000] for name in ("ljspeech-1", "john-2")]
    call_path = tmp_path / "call.wav"
    soundfile.write(call_path, np.column_stack(channels), 16000)
    interview_path = shared / "inputs" / "audio" / "interview-1.flac"
    tab = open_tab("verify")
    upload_files(tab, "enrolment", call_path)
    upload_files(tab, "test", interview_path)
    tab.get_by_text("Channel 2").click()
    expect(tab.get_by_text("2 voices were found")).to_be_visible()
    expect(get_heading(tab.wait_until_idle())).to_have_text("No decision yet")
    tab.get_by_text(re.compile(r"Voice 2: \d")).click()
    select_task(tab.wait_until_idle(), "People")
    select_task(tab, "Verify")
    tab.get_by_text("Technical figures").click()
    expected = model.verify_speaker(model.embed_recording(call_path, channel=1), interview_path, voice=1)
    expect(tab.get_metric("Score")).to_have_text(f"{expected.llr:+.2f}")


def test_people_enrolled_in_turn_hold_only_their_own_recordings(open_tab, server_workspace):
    tab = open_tab("verify?task=People")
    upload_files(tab, "person", CLIP_PATHS["cori-1"], CLIP_PATHS["cori-2"])
    enroll_person(tab, " ")
    expect(tab.get_by_text("Give it a name first")).to_be_visible()
    enroll_person(tab, "Cori")
    expect(tab.get_by_text("Enrolled Cori with 2 recordings.")).to_be_visible()
    upload_files(tab, "person", CLIP_PATHS["john-1"])
    enroll_person(tab, "John")
    expect(tab.get_by_text("Enrolled John with 1 recording.")).to_be_visible()
    upload_files(tab, "person", CLIP_PATHS["john-2"])
    enroll_person(tab, "Cori")
    expect(tab.get_by_text("Added 1 recording to Cori, who has 3 in all.")).to_be_visible()
    expect(tab.get_by_text("john-2.opus does not sound like the rest of Cori")).to_be_visible()

    repository = server_workspace.enrollments
    card = tab.reload().get_by_key(f"person-{repository.find_entry_by_name('Cori').id}")
    card.get_by_text("Listen and remove").click()
    expect(card.locator("audio")).to_have_count(3)
    outlier = card.locator("[class*=st-key-stored-]").filter(has_text="does not sound like")
    expect(outlier).to_contain_text("john-2.opus")
    outlier.get_by_role("button", name="Remove").click()
    tab.click_control("Remove permanently")
    expect(card.locator("audio")).to_have_count(2)
    assert [len(repository.list_recordings(entry)) for entry in repository.list_entries()] == [1, 2]


def test_speaker_is_enrolled_by_microphone_identified_and_deleted(open_tab, server_workspace, microphone_path):
    soundfile.write(microphone_path, decode_audio(CLIP_PATHS["cori-1"], 48000).samples, 48000)
    tab = open_tab("verify?task=People&odds=0.5")
    name = "<b>x</b> **y**"
    tab.get_by_key("person-way").get_by_text("Microphone").click()
    tab.get_by_key("person-microphone").get_by_role("button", name="Record", exact=True).click()
    expect(tab.page.get_by_test_id("stAudioInputWaveformTimeCode")).to_have_text(re.compile(r"00:(0[6-9]|[1-5])"))
    tab.click_control("Stop recording")
    expect(tab.get_by_text("s of speech in")).to_be_visible()
    enroll_person(tab, name)
    expect(tab.get_by_text(f"Enrolled {name} with 1 recording.")).to_be_visible()

    select_task(tab, "Identify")
    expect(get_heading(tab)).to_have_text("No decision yet")
    tab.get_by_key("test-way").get_by_text("Example").click()
    for example, expected_heading in [("john-2", "None of these"), ("cori-2", name)]:
        tab.wait_until_idle().select_option("test-example", f"{example} (a synthetic voice)")
        expect(get_heading(tab)).to_have_text(expected_heading)

    select_task(tab, "People")
    tab.click_control("Delete")
    tab.click_control("Delete permanently")
    expect(tab.get_by_text("Nobody is enrolled yet")).to_be_visible()
    assert {path.name for path in server_workspace.enrollments.directory.rglob("*")} <= {"lock"}


def test_renamed_model_stays_selected(open_tab, server_workspace, model):
    entry = server_workspace.models.save_model("Before", model)
    tab = open_tab("verify?listener=Before")
    expect(tab.get_selected_option("listener")).to_have_value("Before")
    server_workspace.models.rename_entry(entry, "After")
    select_task(tab, "Identify")
    expect(tab.get_selected_option("listener")).to_have_value("After")
    expect(tab.reload().get_selected_option("listener")).to_have_value("After")


def test_phone_shows_the_verdict_and_the_scores_beside_a_long_name(open_tab, server_workspace, model):
    server_workspace.enrollments.enroll_speaker("W" * 200, [model.embed_recording(CLIP_PATHS["john-1"]).utterance])
    tab = open_tab("verify")
    tab.page.set_viewport_size(PHONE_VIEWPORT)
    upload_files(tab.reload(), "enrolment", CLIP_PATHS["john-1"])
    upload_files(tab, "test", CLIP_PATHS["john-2"])
    spectrogram = tab.wait_until_idle().get_by_key("test-card").get_by_test_id("stPlotlyChart")
    spectrogram.hover(force=True)
    expect(get_heading(tab)).to_have_text("Same speaker")
    expect(get_heading(tab)).to_be_in_viewport(ratio=1)
    toolbars = tab.get_by_key("test-card").locator(".modebar, [data-testid=stElementToolbar]")
    expect(toolbars.locator("visible=true")).to_have_count(0)

    select_task(tab, "Identify")
    score_box = tab.get_by_key("ranking").get_by_role("cell").last.bounding_box()
    assert score_box["x"] + score_box["width"] <= PHONE_VIEWPORT["width"]
