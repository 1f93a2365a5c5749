import json

import numpy as np
import onnx
import pandas as pd
import pytest
from msgspec.structs import replace

from spkcore import InputError
from spkcore.calibration.fit import ScoredTrials
from spkcore.calibration.quality import QualityMeasures
from spkcore.system import pretrained
from spkcore.types.labels import build_label_table
from tests.onnx_networks import build_fbank_network


def test_select_recordings_spreads_over_speakers_and_sessions(monkeypatch):
    monkeypatch.setattr(pretrained, "MAX_SPEAKERS", 3)
    monkeypatch.setattr(pretrained, "MAX_RECORDINGS", 9)
    rows = [(speaker, session) for speaker in "abc" for session in ["long"] * 30 + ["short"]]
    rows += [(speaker, "only") for speaker in ("d", "e", "f", "")]
    table = pd.DataFrame(rows, columns=["speaker", "session"])
    selected = pretrained.select_recordings(build_label_table(table.assign(id=table.index)))
    assert selected["speaker"].value_counts().to_dict() == {"a": 3, "b": 3, "c": 3}
    assert (selected["session"] == "short").sum() == 3


def test_raise_nontarget_scores_shifts_each_bandwidth_by_its_own_gap():
    conditions = np.repeat([0, 1, 2], 40)  # wideband, narrowband and mixed
    is_target = np.tile(np.arange(40) < 20, 3)
    scores = np.where(is_target, 0.8, np.array([0.0, 0.4, 0.1])[conditions])[:, None]
    quality = QualityMeasures(**dict.fromkeys(QualityMeasures.__struct_fields__, np.zeros(120)))
    quality = replace(quality, both_narrowband=1.0 * (conditions == 1), mixed_bandwidth=1.0 * (conditions == 2))
    shifts = pretrained.raise_nontarget_scores(ScoredTrials(scores, quality, is_target, np.arange(120))).scores - scores
    assert np.flatnonzero(shifts).tolist() == [20, 30, 60, 70]
    assert shifts[[20, 60], 0] == pytest.approx(pretrained.HARD_TRIAL_SHIFT * np.array([0.8, 0.4]))


@pytest.mark.parametrize(("row_count", "columns"), [(33, {}), (60, {"speaker": ""}), (60, {"split": "eval"})])
def test_small_corpus_is_refused_before_embedding(demo_corpus, row_count, columns):
    corpus = replace(demo_corpus, labels=demo_corpus.labels[:row_count].assign(**columns))
    with pytest.raises(InputError, match="needs at least 12 labelled speakers"):
        pretrained.build_pretrained_system(None, corpus)


def test_wespeaker_recipe_trains_on_another_export(cli, demo_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    manifest_path = tmp_path / "manifest.csv"
    demo_corpus.labels[["path", "speaker", "session"]][:24].to_csv(manifest_path, index=False)
    weights_path = tmp_path / "small.onnx"
    onnx.save(build_fbank_network("feature", "embedding"), weights_path)
    model_path = tmp_path / "model.spk"
    assert cli("train", manifest_path, "-o", model_path, "--recipe", "wespeaker", "--weights", weights_path)[0] == 0
    weights_path.unlink()
    _, stdout, _ = cli("verify", *demo_corpus.labels["path"][:2], "--model", model_path, "--json")
    assert np.isfinite(json.loads(stdout)["llr"])
