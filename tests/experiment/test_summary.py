"""`summarize_comparison` and `open_studies`, through `spkcore compare`."""

import json
import re
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from spkcore import bundle
from spkcore.config import BackendConfig
from spkcore.storage.archive import save_record
from spkcore.system.training import fit_single_backend_system


def test_default_comparison_gives_wlda_paper_tables(cli, vectors_path):
    _, stdout, _ = cli("compare", vectors_path, "--json")
    rows = json.loads(stdout)["results"]
    cells = {(row["method"], row["score_norm"], row["condition"]) for row in rows if row["scorer"] == "ht-plda"}
    assert len(cells) == 8 * 2 * 4
    assert all(row["min_dcf_raw"] == pytest.approx(row["min_dcf"] / 10) for row in rows)
    _, stdout, stderr = cli("compare", vectors_path, "--condition", "mic-mic")
    assert "With S-norm" in stdout
    assert "Does weighting beat plain LDA and MFD? Not tested. 8 of the 8 pairings give the same scores" in stdout
    assert "150 was reduced to 16" in stderr


def test_sweep_writes_every_export(cli, vectors_path, tmp_path):
    output_options = []
    for name in ("report", "csv", "latex", "save-scores"):
        output_options += [f"--{name}", tmp_path / name]
    status, stdout, _ = cli("compare", vectors_path, "--sweep", "dimension=1,6", "--best", "--json", *output_options)
    assert (status, json.loads(stdout)["best"]) == (0, "lda,dimension=6")
    assert "--sweep dimension=1,6 --best" in (tmp_path / "report").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "csv")) == 10
    assert r"\toprule" in (tmp_path / "latex").read_text()
    _, stdout, _ = cli("compare", vectors_path, "--scores", tmp_path / "save-scores" / "system-1.csv", "--json")
    assert [row["eer_difference"] for row in json.loads(stdout)["results"][4:]] == [0] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--system qda", "no projection called 'qda'"),
        ("--system lda,n=2", "no setting 'n'"),
        ("--system wlda,n=-1", "not valid"),
        ("--system wlda,2", "KEY=VALUE"),
        ("--system lda,vectors=ssv", "no vectors called 'ssv'"),
        ("--system lda --baseline 2", "baseline"),
        ("--condition sea-air", "choose from mic-mic"),
        ("--best", "--sweep"),
        ("--sweep n=a", "not valid"),
        ("--dcf 1,1,2", "prior"),
        ("--report det.pdf", "use --figure"),
        ("--by mood", "no label column 'mood'"),
        ("--condition calm:sad", "--by"),
        ("--by sex --condition f:m", "0 target"),
        ("--folds 31", "got 31 for 60"),
        ("--folds 3 --sweep n --best", "omit the folds"),
        ("--test other.npz", "need --trials"),
    ],
)
def test_invalid_options_exit_with_message(cli, vectors_path, arguments, message):
    status, stdout, stderr = cli("compare", vectors_path, *arguments.split())
    assert (status, stdout) == (2, "")
    assert message in stderr


def test_saved_model_is_compared_as_external_system(cli, vector_set, vectors_path, tmp_path):
    save_record(tmp_path / "model", fit_single_backend_system(None, "vectors", vector_set, BackendConfig(dimension=6)))
    options = ["--system", "lda,dimension=6", "--model", tmp_path / "model", "--with-model", "--json"]
    _, stdout, _ = cli("compare", vectors_path, *options)
    rows = json.loads(stdout)["results"]
    assert [row["calibration"] for row in rows] == ["held-out"] * 4 + ["as given"] * 4
    assert [row["eer"] for row in rows[4:]] == pytest.approx([row["eer"] for row in rows[:4]], abs=0.01)


@pytest.mark.parametrize("name_suffix", ["", "-renamed"])
def test_model_that_was_trained_on_test_speakers_gets_no_figure(cli, vector_set, vectors_path, tmp_path, name_suffix):
    labels = vector_set.labels.assign(split="train", speaker=vector_set.labels["speaker"] + name_suffix)
    all_rows = replace(vector_set, labels=labels)
    save_record(tmp_path / "model", fit_single_backend_system(None, "vectors", all_rows, BackendConfig(dimension=6)))
    _, stdout, _ = cli("compare", vectors_path, "--system", "lda", "--model", tmp_path / "model", "--json")
    output = json.loads(stdout)
    assert {row["system"] for row in output["results"]} == {"LDA 16 + PLDA"}
    (finding,) = output["findings"]
    assert "trained on 20 of the 20 test speakers" in finding


def test_model_without_training_speakers_gets_a_note(cli, vector_set, vectors_path, tmp_path):
    system = fit_single_backend_system(None, "vectors", vector_set, BackendConfig(dimension=6))
    save_record(tmp_path / "model", replace(system, speakers=()))
    _, stdout, _ = cli("compare", vectors_path, "--system", "lda", "--model", tmp_path / "model", "--json")
    assert any("training speakers of Model model are unknown" in note for note in json.loads(stdout)["notes"])


@pytest.mark.parametrize("options", ["--system lda", "--sweep dimension=2,6", "--task identification"])
def test_every_export_says_that_unknown_sessions_are_optimistic(cli, vector_set, tmp_path, options):
    sessions = ["first"] + [""] * (len(vector_set.labels) - 1)
    save_record(tmp_path / "v.spk", replace(vector_set, labels=vector_set.labels.assign(session=sessions)))
    paths = {"--csv": tmp_path / "out.csv", "--latex": tmp_path / "out.tex", "--report": tmp_path / "out.html"}
    for _ in range(2):
        assert cli("compare", tmp_path / "v.spk", *options.split(), *chain(*paths.items()))[0] == 0
    for path in paths.values():
        assert re.search("no session[^.]* optimistic", path.read_text(encoding="utf-8"))


def test_label_conditions_and_folds_give_tables_and_figures(cli, vector_set, tmp_path):
    styles = np.where(vector_set.labels["session"] < "3", "calm", "very-sad")
    save_record(tmp_path / "v.spk", replace(vector_set, labels=vector_set.labels.assign(style=styles)))
    options = ["--by", "Style", "--condition", "very-sad:CALM", "--folds", "3", "--json"]
    options += ["--sweep", "dimension=2,6", "--breakdown", "sex"]
    figures = {"--figure": "det.pdf", "--sweep-figure": "sweep.svg", "--embedding-figure": "vectors.png"}
    options += [argument for name, file_name in figures.items() for argument in (name, tmp_path / file_name)]
    status, stdout, stderr = cli("compare", tmp_path / "v.spk", *options)
    assert status == 0, stderr
    output = json.loads(stdout)
    (row,) = output["results"]
    assert (row["condition"], row["targets"], row["calibration"]) == ("very-sad:calm", 60 * 6 * 6, "held-out")
    assert row["eer_low"] < row["eer"] < row["eer_high"]
    assert {group["group"] for group in output["breakdown"]} == {"all", "f", "m"}
    signatures = [(tmp_path / file_name).read_bytes()[:4] for file_name in figures.values()]
    assert signatures == [b"%PDF", b"<?xm", b"\x89PNG"]


def test_recordings_are_embedded_with_simulated_telephone_copies(cli, shared, require, tmp_path):
    require(bundle.MODEL_PATH.exists(), "needs the bundled model")
    rows = pd.read_csv(shared / "speech" / "manifest.tsv", sep="\t", dtype={"speaker": str})
    rows = rows[(rows["split"] == "eval") & (rows["seconds"] < 5)].groupby("speaker").head(3)[:18]
    rows = rows[["speaker"]].assign(path=[shared / "speech" / path for path in rows["path"]])
    rows.to_csv(tmp_path / "manifest.csv", index=False)
    status, stdout, stderr = cli("compare", tmp_path / "manifest.csv", "--with-model", "--json")
    results = json.loads(stdout)["results"]
    assert (status, len(results), results[4]["condition"]) == (0, 8, "mic-mic")
    assert results[4]["eer"] < 0.25
    assert all(phrase in stderr for phrase in ("simulated telephone", "optimistic", "held out"))
