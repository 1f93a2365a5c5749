"""The data that ships with the package: a trained model, labelled embeddings of real speech, and example clips."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from spkcore.storage.archive import load_record

if TYPE_CHECKING:
    from spkcore.types.vector_set import VectorSet

_PACKAGE_DIRECTORY = Path(__file__).parent
# A wheel has data/ inside the package, and a checkout has it beside the package.
DATA_DIRECTORY = _PACKAGE_DIRECTORY / "data"
if not DATA_DIRECTORY.is_dir():
    DATA_DIRECTORY = _PACKAGE_DIRECTORY.parent / "data"

MODEL_PATH = DATA_DIRECTORY / "model.spk"
MODEL_SCORES_PATH = DATA_DIRECTORY / "model-scores.spk"
BASELINE_SCORES_PATH = DATA_DIRECTORY / "baseline-scores.spk"
VOICES_PATH = DATA_DIRECTORY / "voices.spk"
VECTOR_SET_NAMES = ("ivector", "ssv")
VOICES_FRONTEND = "ivector"


@cache
def load_vector_sets() -> "dict[str, VectorSet]":
    """Load LibriSpeech: one vector set for each front end of the model whose embeddings are small enough."""
    from spkcore.types.vector_set import VectorSet

    return {name: load_record(DATA_DIRECTORY / f"{name}.spk", VectorSet) for name in VECTOR_SET_NAMES}


@cache
def load_voice_vectors() -> "VectorSet":
    """Load the vectors of the further corpora, from VOICES_FRONTEND. The label `corpus` names each row's corpus."""
    from spkcore.types.vector_set import VectorSet

    return load_record(VOICES_PATH, VectorSet)


def list_example_clips() -> dict[str, Path]:
    """Return the paths of the example clips of synthetic voices, by names such as "john-1"."""
    return {path.stem: path for path in sorted((DATA_DIRECTORY / "examples").glob("*.opus"))}
