from playwright.sync_api import expect

from spkcore.corpus.demo import write_demo


def test_ambiguous_tree_is_resolved_and_stays_open_after_rename_and_reload(open_tab, server_workspace, tmp_path):
    for microphone in ("close", "far"):
        write_demo(tmp_path / "tree" / microphone, speakers=3, recordings=1)
    tab = open_tab("corpora?from=On+this+machine")
    tab.get_by_key("path").get_by_role("textbox").fill(f'"{tmp_path / "tree"}"')
    tab.page.get_by_role("button", name="Add corpus", exact=True).click()
    tab.get_by_text("Folder level 2 gives 3 speakers").click()
    tab.page.get_by_role("button", name="Add corpus", exact=True).click()
    expect(tab.get_metric("Speakers")).to_have_text("3")

    tab.click_control("Rename")
    tab.page.get_by_role("textbox", name="New name").fill("renamed tree")
    tab.page.get_by_role("button", name="Save name").click()
    expect(tab.page.get_by_role("heading", name="renamed tree")).to_be_visible()
    tab.reload()
    expect(tab.page.get_by_role("heading", name="renamed tree")).to_be_visible()
