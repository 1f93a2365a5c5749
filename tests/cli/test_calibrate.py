import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def score_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for split in ("dev", "eval"):
        table = pd.DataFrame({"enrol": np.arange(3000) % 30, "test": [f"{split}{row}" for row in range(3000)]})
        is_target = rng.random(3000) < 0.3
        columns = {
            "key": np.where(is_target, "target", "nontarget"),
            "a": rng.normal(2 * is_target) / 10,
            "b": 30 * rng.normal(2 * is_target) - 70,
        }
        for name, values in columns.items():
            shuffled = table.assign(value=values).sample(frac=1, random_state=rng)
            shuffled.to_csv(f"{name}.{split}", sep=" ", header=False, index=False)


def test_fusion_is_fitted_saved_and_applied(cli, tmp_path):
    for _ in range(2):
        assert cli("calibrate", "a.dev", "b.dev", "--key", "key.dev", "-o", "fusion.spk")[0] == 0
        assert cli("calibrate", "a.eval", "b.eval", "--apply", "fusion.spk", "-o", "llrs")[0] == 0
    metrics = json.loads(cli("metrics", "llrs", "key.eval", "--json", "--figure", "det.svg")[1])
    assert metrics["eer"] == pytest.approx(0.079, abs=0.015)  # Two independent systems at d' = 2 give d' = 2.83.
    assert metrics["cllr"] < metrics["min_cllr"] + 0.03
    assert ">llrs</text>" in (tmp_path / "det.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.dev -o out", "either --key"),
        ("a.dev --key key.dev -o a.dev", "is an input"),
        ("a.dev --key key.dev -o b.dev", "not a calibration"),
        ("a.dev --key key.dev --prior 1 -o out", "between 0 and 1"),
        ("a.eval --key key.dev -o out", "has no score"),
        ("a.eval --apply fusion.spk -o out", "must be 2"),
        ("a.eval b.dev --apply fusion.spk -o out", "has no score"),
        ("b.eval a.eval --apply fusion.spk -o out", "not in the order"),
    ],
)
def test_bad_input_is_rejected(cli, arguments, message):
    cli("calibrate", "a.dev", "b.dev", "--key", "key.dev", "-o", "fusion.spk")
    status, _, errors = cli("calibrate", *arguments.split())
    assert status == 2
    assert message in errors
