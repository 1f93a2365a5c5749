import msgspec
import numpy as np

from spkcore.calibration.model import Calibration
from spkcore.calibration.quality import QualityMeasures
from spkcore.storage.system_migration import upgrade_system


def test_upgraded_format_1_calibration_matches_its_original_formula():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(8, 3))
    arrays = [weights, np.array([[0.0] * 7, [0.5] * 7]), np.empty(0)]
    stored = {"weights": 0, "ranges": 1, "lowest": -99.0, "highest": 99.0, "origin": "", "caution": 18.0}
    stored |= dict.fromkeys(["llrs", "target", "conditions"], 2)
    content = upgrade_system({"layout": {}, "members": [], "calibration": stored}, arrays.__getitem__)
    assert upgrade_system(content, arrays.__getitem__) == content
    calibration = msgspec.convert(content["calibration"], Calibration, dec_hook=lambda _, index: arrays[index])

    scores = rng.normal(size=(200, 2))
    quality = QualityMeasures(**{name: rng.random(200) for name in QualityMeasures.__struct_fields__})
    expected = []
    for trial_scores, measures, cosine in zip(scores, quality.stack_regressors(), quality.residual_cosine, strict=True):
        regressors = np.clip([*measures, cosine - 0.1, cosine - 0.3], 0, 0.5)
        expected.append(np.r_[1, regressors] @ weights @ np.r_[trial_scores, 1] - 18 * max(cosine - 0.3, 0))
    np.testing.assert_allclose(calibration.compute_llrs(scores, quality), expected)


def test_upgrade_lists_the_frontends_of_each_subsystem():
    content = {"layout": {"a": 1, "b": 1, "c+d": 1}, "members": [{"frontend": name} for name in ("b+a", "a", "c+d")]}
    subsystems = upgrade_system(content, [].__getitem__)["members"]
    assert [subsystem["frontends"] for subsystem in subsystems] == [["b", "a"], ["a"], ["c+d"]]


def test_upgrade_gives_only_kaldi_imports_the_enrollment_order_of_kaldi():
    imported = {"layout": {"": 2}, "members": [{"frontend": "", "backend": {}}], "marks": {}}
    assert upgrade_system(imported, [].__getitem__)["members"][0]["backend"] == {"averages_raw_vectors": True}
    assert upgrade_system(imported | {"marks": {"": ""}}, [].__getitem__)["members"][0]["backend"] == {}
