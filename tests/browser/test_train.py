import re

import pytest
from playwright.sync_api import expect

from spkcore.corpus.demo import write_demo
from spkcore.system.model import read_model
from spkcore.workspace.jobs import AdaptTask


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus") / "voices"
    write_demo(directory, speakers=10, recordings=3)
    return directory


def click_exact_button(tab, name):
    tab.page.get_by_role("button", name=name, exact=True).locator("visible=true").first.click()


def test_corpus_is_uploaded_inspected_renamed_and_deleted(open_tab, server, corpus_directory):
    tab = open_tab("corpora?from=On+this+machine")
    tab.get_by_key("path").get_by_role("textbox").fill(str(corpus_directory / "absent"))
    click_exact_button(tab, "Add corpus")
    expect(tab.page.get_by_test_id("stAlert")).to_contain_text("absent")

    tab.click_control("Upload", "tab")
    tab.get_by_text("A folder").click()
    truncated_path = corpus_directory / "synthetic-01/1/1.wav"
    truncated_path.write_bytes(truncated_path.read_bytes()[:20])
    tab.get_by_key("files-directory").locator("input").set_input_files(corpus_directory)
    expect(tab.page.get_by_test_id("stFileChip").first).to_be_visible()
    click_exact_button(tab, "Add corpus")
    expect(tab.get_metric("Recordings")).to_have_text("29")
    expect(tab.get_metric("Speakers")).to_have_text("10")
    expect(tab.get_by_text("1.wav is not audio")).to_be_visible()

    tab.click_control("Rename")
    tab.page.get_by_role("textbox", name="New name").fill("../*x*")
    click_exact_button(tab, "Save name")
    expect(tab.page.get_by_role("heading", name="../*x*")).to_be_visible()
    tab.wait_until_idle().click_control("Delete")
    click_exact_button(tab, "Delete permanently")
    expect(tab.page.get_by_role("heading", name="Add a corpus")).to_be_visible()
    assert not list((server.workspace_directory / "corpora").rglob("*.wav"))


def test_training_resumes_after_cancel_and_outlives_its_tab(open_tab, server_workspace, corpus_directory):
    corpus_entry = server_workspace.corpora.add_path(str(corpus_directory))
    tab = open_tab("corpora")
    tab.get_by_key(f"open-{corpus_entry.id}").click()
    click_exact_button(tab, "Train on it")
    tab.select_option("recipe", "ivector")
    expect(tab.get_by_text("One i-vector system")).to_be_visible()
    click_exact_button(tab, "Train")
    click_exact_button(tab, "Cancel")
    expect(tab.get_by_text("Cancelled at the stage")).to_be_visible()
    click_exact_button(tab, "Resume")
    expect(tab.get_by_text("Running. You may leave")).to_be_visible()
    tab.page.close()

    tab = open_tab("train")
    expect(tab.get_by_text("5 training speakers")).to_be_visible()
    with tab.wait_until_idle().page.expect_download() as download:
        click_exact_button(tab, "Download")
    assert len(read_model(download.value.path()).speakers) == 5
    click_exact_button(tab, "Explore")
    expect(tab.get_metric("EER")).to_be_visible()
    tab.wait_until_idle().page.reload()
    expect(tab.get_by_text("5 test speakers")).to_be_visible()
    tab.open_page("Train")
    click_exact_button(tab, "Verify")
    expect(tab.get_selected_option("listener")).to_have_value("voices, ivector")


def rename_entry(tab, container_key, name):
    tab.get_by_key(container_key).get_by_role("button", name="Rename").click()
    tab.page.get_by_role("textbox", name="New name").locator("visible=true").fill(name)
    click_exact_button(tab, "Save name")
    expect(tab.get_by_key(container_key)).to_contain_text(name)
    tab.wait_until_idle()


def test_selections_survive_rename_reload_and_back(open_tab, server_workspace, corpus_directory, demo_system):
    corpora = [server_workspace.corpora.add_path(str(corpus_directory), name=name) for name in ("older", "newer")]
    models = [server_workspace.models.save_model(name, demo_system) for name in ("older", "newer")]
    tab = open_tab("train?training=older")  # a link that names its corpus
    tab.select_option("recipe", "ivector")
    expect(tab.get_by_text("One i-vector system")).to_be_visible()
    for corpus_name in ("renamed", "renamed again"):
        tab.wait_until_idle().open_page("Corpora")
        expect(tab.get_by_key("recipe")).to_have_count(0)
        server_workspace.corpora.rename_entry(corpora[0], corpus_name)
        tab.wait_until_idle().go_back()
        expect(tab.get_selected_option("training")).to_have_value(corpus_name)
        expect(tab.get_selected_option("recipe")).to_have_value("ivector")
    expect(tab.reload().get_selected_option("training")).to_have_value("renamed again")

    tab.get_by_key("make").get_by_text("Adapt").click()
    tab.select_option("adapting", "older")
    tab.wait_until_idle().select_option("domain", "renamed again")
    rename_entry(tab.wait_until_idle(), f"model-{models[0].id}", "my model")
    expect(tab.get_selected_option("adapting")).to_have_value("my model")
    expect(tab.reload().get_selected_option("adapting")).to_have_value("my model")
    expect(tab.get_selected_option("domain")).to_have_value("renamed again")

    tab.get_by_key(f"verify-{models[1].id}").get_by_role("button").click()  # a page switch by the server
    expect(tab.page).to_have_url(re.compile(f"/verify.*listener={models[1].id}"))
    expect(tab.wait_until_idle().go_back().get_selected_option("adapting")).to_have_value("my model")


def test_deletion_names_the_jobs_that_it_ends(open_tab, server_workspace, corpus_directory, demo_system):
    corpus = server_workspace.corpora.add_path(str(corpus_directory))
    model = server_workspace.models.save_model("base", demo_system)
    jobs = server_workspace.jobs
    tab = open_tab("train")
    tab.get_by_key(f"model-{model.id}").get_by_role("button", name="Delete").click()
    for name, model_id in [("dependent", model.id), ("independent", "")]:  # as another tab could start them
        jobs.cancel_job(jobs.start_job(name, AdaptTask(corpus.id, model_id)))
    click_exact_button(tab, "Delete permanently")
    expect(tab.get_by_text("Cancelled at the stage")).to_be_visible()
    assert server_workspace.models.find_entry(model.id)

    tab.reload().get_by_key(f"model-{model.id}").get_by_role("button", name="Delete").click()
    expect(tab.get_by_text("jobs that need it: “dependent”.")).to_be_visible()
    click_exact_button(tab, "Delete permanently, and end 1 job")
    expect(tab.get_by_key(f"model-{model.id}")).to_have_count(0)
    assert [job.name for job in jobs.list_entries()] == ["independent"]
