"""Rebuild the bundled vectors and baseline scores from the speech corpus that README.md describes.

python data/rebuild.py CORPUS [PART ...]      PART is vectors or baselines; the default is both
"""

import sys

import numpy as np
from msgspec.structs import replace
from rebuild_model import copy_vector_frontends

from spkcore import bundle
from spkcore.audio.utterance import QUALITY_COLUMNS
from spkcore.augmentation.config import PER_RECORDING_CHANNELS
from spkcore.cli.output import show_progress
from spkcore.corpus.read import read_recordings
from spkcore.experiment.baselines import score_baselines
from spkcore.experiment.external_scores import save_external_scores
from spkcore.experiment.study import Study
from spkcore.storage.archive import save_record
from spkcore.system.model import read_model
from spkcore.system.recipes import RECIPES
from spkcore.system.training import train
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback

LABEL_COLUMNS = ["id", "speaker", "session", "sex", "channel", "split", "source", "seconds", *QUALITY_COLUMNS]
ATTRIBUTION = Notice(
    "corpus_attribution",
    "Read speech from LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0). The tel and room channels "
    "are simulated. The vectors come from the bundled model's front ends, not from the papers' own.",
)


def compress_vector_set(vector_set: VectorSet) -> VectorSet:
    """Convert to float16, and drop the paths, the per-recording random channels and every second crop."""
    is_crop = vector_set.labels["excerpt"]
    is_dropped = vector_set.labels["channel"].isin(PER_RECORDING_CHANNELS) | (is_crop & (is_crop.cumsum() % 2 == 0))
    subset = vector_set.select_rows(~is_dropped)
    labels = subset.labels[LABEL_COLUMNS].astype({"seconds": np.float32, "speech": np.float32, "clarity": np.float32})
    return replace(subset, vectors=subset.vectors.astype(np.float16), labels=labels, notes=(ATTRIBUTION, *subset.notes))


def rebuild_vectors(corpus: Corpus, progress: ProgressCallback) -> None:
    """Train the front ends of the bundled vectors, and put them in the bundled model."""
    default = RECIPES["default"]
    frontends = {name: default.frontends[name] for name in bundle.VECTOR_SET_NAMES}
    recipe = replace(default, frontends=frontends, backends={"ivector": default.vector_backend})
    system, vector_sets = train(corpus, recipe, progress)
    save_record(bundle.MODEL_PATH, copy_vector_frontends(system, read_model()))
    for name in bundle.VECTOR_SET_NAMES:
        save_record(bundle.DATA_DIRECTORY / f"{name}.spk", compress_vector_set(vector_sets[name]))


def rebuild_baselines(corpus: Corpus, progress: ProgressCallback) -> None:
    study = Study(bundle.load_vector_sets()[bundle.VECTOR_SET_NAMES[0]])
    save_external_scores(bundle.BASELINE_SCORES_PATH, study, score_baselines(corpus, study, progress))


BUILDERS = {"vectors": rebuild_vectors, "baselines": rebuild_baselines}

if __name__ == "__main__":
    with show_progress() as report_progress:
        for part_name in sys.argv[2:] or BUILDERS:
            BUILDERS[part_name](read_recordings(sys.argv[1]), report_progress)
