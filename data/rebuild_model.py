"""Rebuild the bundled model and its stored scores from the corpora that README.md describes.

python data/rebuild_model.py SPEECH VOICES
"""

import hashlib
import sys

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore import bundle
from spkcore.cli.output import show_progress
from spkcore.corpus.read import read_recordings
from spkcore.experiment.external_scores import ExternalScores, save_external_scores
from spkcore.experiment.study import Study
from spkcore.storage.archive import save_record
from spkcore.system.backend import Backend
from spkcore.system.extraction import extract_frontend_vectors
from spkcore.system.model import System, read_model
from spkcore.system.recipes import RECIPES, Recipe
from spkcore.system.subsystem import Subsystem
from spkcore.system.training import train
from spkcore.types.corpus import Corpus
from spkcore.utils.progress import ProgressCallback

LIBRISPEECH = "librispeech"
# The fraction of each corpus's speakers with target trials that is held out for calibration.
CALIBRATION_FRACTIONS = {LIBRISPEECH: 1 / 3, "digits": 0.4, "actors": 1 / 3, "learners": 0.2, "crowd": 0.15, "words": 0}
MIN_TRAINING_RECORDINGS = {"crowd": 3, "words": 2}  # of a speaker; fewer add time and little information
CHANNEL_PENALTY_SCALE = 1.1
CHANNEL_PENALTY_KNOT = 0.3  # about the median similarity of ordinary target trials
CORPUS_WEIGHTS = {LIBRISPEECH: 3, "actors": 2}  # only these show how a voice varies with the session or the emotion
SHARED_CHANNEL_CORPORA = ("digits", "actors")


def select_calibration_speakers(labels: pd.DataFrame) -> tuple[str, ...]:
    """Select by the hash of the name, separately for each corpus and sex."""
    speakers = labels.groupby("speaker").agg(
        corpus=("corpus", "first"),
        sex=("sex", "first"),
        recording_count=("id", "size"),
        session_count=("session", "nunique"),
    )
    repeat_counts = np.where(speakers["corpus"] == LIBRISPEECH, speakers["session_count"], speakers["recording_count"])
    candidates = speakers[repeat_counts > 1].sort_index(
        key=lambda names: names.map(lambda name: hashlib.sha256(name.encode()).hexdigest())
    )
    groups = candidates.groupby(["corpus", "sex"])
    quotas = (groups["sex"].transform("size") * candidates["corpus"].map(CALIBRATION_FRACTIONS)).round()
    return tuple(sorted(candidates.index[groups.cumcount() < quotas]))


def pool_corpora(speech: Corpus, voices: Corpus) -> tuple[Corpus, tuple[str, ...]]:
    """Return the training recordings of both corpora, and the speakers among them that only calibrate."""
    labels = pd.concat([speech.labels.assign(corpus=LIBRISPEECH), voices.labels]).query("split == 'train'")
    calibration_speakers = select_calibration_speakers(labels)
    recording_counts = labels.groupby("speaker")["id"].transform("size")
    has_enough_recordings = recording_counts >= labels["corpus"].map(MIN_TRAINING_RECORDINGS).fillna(1)
    labels = labels.loc[has_enough_recordings | labels["speaker"].isin(calibration_speakers)]
    columns = [*speech.labels.columns, "corpus"]
    return replace(speech, labels=labels[columns].reset_index(drop=True)), calibration_speakers


def build_recipe(calibration_speakers: tuple[str, ...]) -> Recipe:
    """Return the default recipe for over a thousand speakers, who need less shrinkage."""
    default = RECIPES["default"]
    # The name "ivector" stays with the front end of the bundled vectors, which has heard LibriSpeech alone.
    ivector_configs = {
        "mel-ivector": default.frontends["ivector"],
        "level-ivector": default.frontends["level-ivector"],
        "linear-ivector": default.frontends["linear-ivector"],
    }
    frontends = {name: replace(config, refit=False) for name, config in ivector_configs.items()}
    ivector_backend, covariance_backend = (
        replace(backend, plda_shrinkage=0.0, balance=0.25) for backend in default.backends.values()
    )
    return replace(
        default,
        frontends=frontends | {"covariance": default.frontends["covariance"]},
        backends={"+".join(frontends): replace(ivector_backend, shrinkage=0.3), "covariance": covariance_backend},
        channel_penalty_scale=CHANNEL_PENALTY_SCALE,
        channel_penalty_knot=CHANNEL_PENALTY_KNOT,
        corpus_weights=CORPUS_WEIGHTS,
        shared_channel_corpora=SHARED_CHANNEL_CORPORA,
        calibration_speakers=calibration_speakers,
    )


def compress_backend(backend: Backend) -> Backend:
    """Convert the matrices to float16."""
    scorer = replace(backend.scorer, transform=backend.scorer.transform.astype(np.float16))
    return replace(backend, transform=backend.transform.astype(np.float16), scorer=scorer)


def compress_subsystem(subsystem: Subsystem) -> Subsystem:
    backends = {bandwidth: compress_backend(backend) for bandwidth, backend in subsystem.bandwidth_backends.items()}
    return replace(subsystem, backend=compress_backend(subsystem.backend), bandwidth_backends=backends)


def copy_vector_frontends(source: System, destination: System) -> System:
    """Return `destination` with the front ends of the bundled vectors, so that back ends on those read audio."""
    names = bundle.VECTOR_SET_NAMES
    fingerprints = {name: source.frontend_fingerprints[name] for name in names}
    return replace(
        destination,
        frontends=destination.frontends | {name: source.frontends[name] for name in names},
        frontend_fingerprints=destination.frontend_fingerprints | fingerprints,
    )


def save_model(system: System) -> None:
    subsystems = tuple(compress_subsystem(subsystem) for subsystem in system.subsystems)
    system = replace(system, subsystems=subsystems, corpus_name="LibriSpeech and five further corpora", notes=())
    save_record(bundle.MODEL_PATH, copy_vector_frontends(read_model(), system))


def save_model_scores(speech: Corpus, progress: ProgressCallback) -> None:
    system = read_model()
    eval_corpus = replace(speech, labels=speech.labels.query("split == 'eval'").reset_index(drop=True))
    frontend_names = list(system.frontend_dimensions)
    vector_sets = extract_frontend_vectors(system, eval_corpus, frontend_names, ("tel", "room"), progress)
    study = Study(bundle.load_vector_sets()["ivector"])
    scores = ExternalScores.from_model("Bundled model", system, vector_sets, study)
    save_external_scores(bundle.MODEL_SCORES_PATH, study, [scores])


def main(speech_path: str, voices_path: str) -> None:
    speech = read_recordings(speech_path)
    corpus, calibration_speakers = pool_corpora(speech, read_recordings(voices_path))
    with show_progress() as progress:
        save_model(train(corpus, build_recipe(calibration_speakers), progress).system)
        save_model_scores(speech, progress)


if __name__ == "__main__":
    main(*sys.argv[1:])
