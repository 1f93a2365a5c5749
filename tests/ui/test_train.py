import pytest


def test_backend_form_saves_a_calibrated_model(open_model_page, workspace):
    app = open_model_page("train", make="Back end")
    app.selectbox("scorer").select("cosine").run()
    app.click_button("Train and save")
    (entry,) = workspace.models.list_entries()
    model = workspace.models.load_model(entry)
    assert model.subsystems[0].backend.config.scorer == "cosine"
    assert model.calibration
    assert model.frontends


@pytest.mark.parametrize(("rows", "cause"), [(slice(3), "needs several speakers"), (slice(0, 15, 3), "repeat")])
def test_untrainable_corpus_disables_training_and_shows_the_cause(
    open_model_page, workspace, demo_corpus, tmp_path, rows, cause
):
    demo_corpus.labels[rows][["path", "speaker"]].to_csv(tmp_path / "list.csv", index=False)
    workspace.corpora.add_path(str(tmp_path / "list.csv"))
    app = open_model_page("train")
    assert cause in app.error[0].value
    assert app.get_button("Train").disabled
