import json

import pytest

from spkcore.projection.registry import PROJECTIONS


def test_transformer_option_adds_a_projection_and_appears_in_the_report(cli, tmp_path, request):
    request.addfinalizer(lambda: PROJECTIONS.pop("identity", None))
    transformer = "identity=sklearn.preprocessing:FunctionTransformer"
    systems = ["--system", "none,scorer=cosine", "--system", "identity,scorer=cosine"]
    options = ["--condition", "mic-mic", "--no-intervals", "--no-calibrate", "--report", tmp_path / "report.html"]
    status, stdout, stderr = cli("compare", "synthetic", "--transformer", transformer, *systems, *options, "--json")
    assert status == 0, stderr
    no_projection, identity = json.loads(stdout)["results"]
    assert identity["method"] == "identity"
    assert identity["eer"] == pytest.approx(no_projection["eer"])
    assert f"--transformer {transformer}" in (tmp_path / "report.html").read_text(encoding="utf-8")
