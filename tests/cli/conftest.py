import json

import pytest

from spkcore.corpus.read import read_corpus
from spkcore.storage.archive import save_record
from spkcore.system.recipes import load_recipe
from spkcore.system.training import train

# A fused, bandwidth-dependent system like the default recipe, at a size that trains in seconds.
SMALL_RECIPE = {
    "frontends": {
        "ivector": {
            "type": "ivector",
            "ubm": {"features": {"count": 12, "deltas": 1}, "components": 8, "iterations": 2},
            "rank": 12,
        },
        "covariance": {"type": "covariance", "features": {"count": 10, "deltas": 0}},
    },
    "backends": {name: {"dimension": 10, "shrinkage": 0.1} for name in ("ivector", "covariance")},
    "copies": {"channels": ["tel"], "unfamiliar": True, "varied": True},
    "by_band": True,
    "bridged": True,
}


@pytest.fixture(scope="session")
def recording_ids():
    """An enrollment, a target test and a non-target test, relative to `corpus_directory`."""
    return "synthetic-01/1/1.wav", "synthetic-01/2/2.wav", "synthetic-03/1/1.wav"


@pytest.fixture(scope="session")
def model_path(corpus_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    recipe_path = directory / "recipe.json"
    recipe_path.write_text(json.dumps(SMALL_RECIPE))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("SPKCORE_HOME", str(directory / "workspace"))
        system = train(read_corpus(corpus_directory), load_recipe(str(recipe_path))).system
    save_record(directory / "model.spk", system)
    return directory / "model.spk"
