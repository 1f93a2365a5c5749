"""From a corpus and a recipe to a trained, calibrated system."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np
import pandas as pd
from msgspec import field
from msgspec.structs import replace

from spkcore.config import BackendConfig, FusionConfig, split_frontend_names
from spkcore.corpus.splits import CALIBRATION_FOLD, check_disjoint_speakers
from spkcore.frontend.registry import AnyFrontend, AnyFrontendConfig
from spkcore.frontend.speech_data import SpeechData
from spkcore.storage.archive import compute_digest
from spkcore.storage.record import Record
from spkcore.system.backend_labels import check_storable
from spkcore.system.corpus_compensation import get_corpus_names
from spkcore.system.held_out import HeldOutSystem, cross_fit_calibration, relax_trial_constraints
from spkcore.system.model import System
from spkcore.system.recipes import Recipe
from spkcore.system.subsystem_fit import (
    check_bandwidth_support,
    fit_channel_subspace,
    fit_subsystems,
    relabel_speed_copies,
)
from spkcore.system.training_sketch import TrainingSketch
from spkcore.system.trial_scoring import SEX_FRONTEND
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress, prefix_progress
from spkcore.utils.text import format_truncated_list

VECTORS_ONLY = Notice(
    "vectors_only", "This model was trained on vectors, so it scores such vectors and cannot read audio."
)


class TrainingResult(NamedTuple):
    """A trained model, and each of its front ends' embeddings of the whole corpus."""

    system: System
    vector_sets: dict[str, VectorSet]


class _FrontendCheckpoint(Record, eq=False):
    """A trained front end in the feature cache, from which an interrupted training resumes."""

    KIND: ClassVar[str] = "_Stage"

    frontend: AnyFrontend = field(name="frontend")
    embeddings: np.ndarray = field(name="vectors")
    notes: tuple[Notice, ...] = field(name="notes")
    held_out_embeddings: tuple[np.ndarray, ...] = field(name="refits", default=())


def train(corpus: Corpus | VectorSet, recipe: Recipe, progress: ProgressCallback = ignore_progress) -> TrainingResult:
    """Train and calibrate a model on every split but `eval`.

    Parameters
    ----------
    corpus : Corpus or VectorSet
        Labelled recordings or vectors, from `spkcore.read_corpus`.
    recipe : Recipe
        One of `spkcore.system.recipes.RECIPES`, or your own. Vectors use only its `vector_backend`.
    progress : callable, optional
        Called with the name of a stage, its completed steps and its total steps.

    Returns
    -------
    TrainingResult
        Its `system` is a model like that of `spkcore.load_model`.

    Notes
    -----
    Front ends that an earlier call finished are read from the cache.
    """
    backend_configs = [recipe.vector_backend] if isinstance(corpus, VectorSet) else list(recipe.backends.values())
    for backend_config in backend_configs:
        check_storable(backend_config)
    check_disjoint_speakers(corpus.labels)
    _check_recipe_labels(recipe, corpus.labels)
    relax_trial_constraints(corpus.labels[corpus.labels["split"] != "eval"])  # refuses a small corpus before any work
    if isinstance(corpus, VectorSet):
        vector_sets = {"vectors": corpus}
        system = fit_system(vector_sets, FusionConfig(backends={"vectors": recipe.vector_backend}), progress=progress)
        return TrainingResult(replace(system, notes=(*system.notes, VECTORS_ONLY)), vector_sets)

    for config in recipe.frontends.values():
        config.check_requirements()
    fbank_configs = [config.fbank_config for config in recipe.frontends.values()]
    step_count = len(recipe.frontends) + 2
    feature_progress = prefix_progress(progress, 1, step_count, "features")
    speech_data = SpeechData(
        corpus,
        recipe.augmentation,
        fbank_configs,
        recipe.seed,
        feature_progress,
        recipe.min_speech_duration,
        calibration_speakers=recipe.calibration_speakers,
    )
    frontends = {}
    vector_sets = {}
    held_out_embeddings = {}
    for step_number, (name, config) in enumerate(recipe.frontends.items(), 2):
        speech_data.progress = prefix_progress(progress, step_number, step_count, f"the {name} extractor")
        speech_data.progress("Starting", 0, 1)
        train_frontend = partial(_train_frontend, name, config, speech_data)
        checkpoint = speech_data.get_or_compute(config.compute_cache_key(), _FrontendCheckpoint, train_frontend)
        frontends[name] = checkpoint.frontend
        held_out_embeddings[name] = checkpoint.held_out_embeddings
        fingerprint = f"{name}-{compute_digest(checkpoint.frontend)[:8]}"
        notes = speech_data.notes + checkpoint.notes
        vector_sets[name] = VectorSet(checkpoint.embeddings, speech_data.labels, fingerprint, notes)
    backend_progress = prefix_progress(progress, step_count, step_count, "back ends")
    backend_progress("Starting", 0, 1)
    system = fit_system(vector_sets, recipe, frontends, backend_progress, held_out_embeddings)
    vector_sets.pop(SEX_FRONTEND, None)
    return TrainingResult(replace(system, corpus_name=corpus.name, recipe=msgspec.to_builtins(recipe)), vector_sets)


def _check_recipe_labels(recipe: Recipe, labels: pd.DataFrame) -> None:
    """Raise InputError if `recipe` names a speaker or a corpus that has no training row."""
    labels = labels[labels["split"] != "eval"]
    for key, names, known_names in (
        ("calibration_speakers", recipe.calibration_speakers, labels["speaker"]),
        ("corpus_weights", recipe.corpus_weights, get_corpus_names(labels)),
        ("shared_channel_corpora", recipe.shared_channel_corpora, get_corpus_names(labels)),
    ):
        if unknown_names := sorted(set(names) - set(known_names.unique())):
            listed_names = format_truncated_list(unknown_names)
            raise InputError(f"The recipe's {key} has names that the training data lacks: {listed_names}.")


def _train_frontend(name: str, config: AnyFrontendConfig, speech_data: SpeechData) -> _FrontendCheckpoint:
    result = config.train_frontend(speech_data)
    embeddings = result.embeddings
    if embeddings is None:
        embeddings = speech_data.extract_embeddings(result.frontend, f"Embedding with {name}")
    return _FrontendCheckpoint(result.frontend, embeddings, result.notes, result.held_out_embeddings)


def fit_system(
    vector_sets: Mapping[str, VectorSet],
    fusion: FusionConfig,
    frontends: Mapping[str, AnyFrontend] | None = None,
    progress: ProgressCallback = ignore_progress,
    held_out_embeddings: Mapping[str, tuple[np.ndarray, ...]] | None = None,
) -> System:
    """Fit back ends on vector sets with the same rows, and calibrate their fusion by cross-fitting over speakers.

    With the `frontends` that made the vectors, the system can read audio. `held_out_embeddings` has the field of that
    name from each one's `FrontendFitResult`.
    """
    for config in fusion.backends.values():
        check_storable(config)
    frontends = dict(frontends or {})
    frontend_names = [name for backend in fusion.backends for name in split_frontend_names(backend, vector_sets)]
    sex_dependent = SEX_FRONTEND in vector_sets and SEX_FRONTEND not in frontend_names
    if sex_dependent:
        frontend_names.append(SEX_FRONTEND)
    embeddings_by_frontend = {name: vector_sets[name].vectors for name in frontend_names}

    labels = vector_sets[frontend_names[0]].labels
    check_disjoint_speakers(labels)
    if not frontends:  # in a user's own table, these columns do not mean what they do in `SpeechData`
        labels = labels.drop(columns=["speed", "fold"], errors="ignore")
    if "speed" not in labels:
        labels = labels.assign(speed=1.0)
    backend_labels = relabel_speed_copies(labels)
    is_labeled_training = labels["split"].isin(["train", "extra"]) & (labels["speaker"] != "")
    training_mask = (is_labeled_training & (labels.get("fold", -1) != CALIBRATION_FOLD)).to_numpy()
    unfitted_system = System(
        frontends=frontends,
        frontend_dimensions={name: embeddings.shape[1] for name, embeddings in embeddings_by_frontend.items()},
        subsystems=(),
        frontend_fingerprints={
            name: vector_set.frontend
            for name, vector_set in vector_sets.items()
            if name in frontends or name in frontend_names
        },
        speakers=tuple(labels["speaker"][is_labeled_training].unique()),
        training_sketch=TrainingSketch.from_vectors(
            embeddings_by_frontend[frontend_names[0]], labels["speaker"], is_labeled_training.to_numpy()
        ),
    )

    def fit_on_rows(embeddings: Mapping[str, np.ndarray], row_mask: np.ndarray) -> System:
        return replace(
            unfitted_system,
            subsystems=fit_subsystems(embeddings, backend_labels, row_mask, fusion, sex_dependent),
            channel_subspace=fit_channel_subspace(embeddings, labels, row_mask, fusion),
        )

    def fit_without_rows(held_out_rows: pd.Index) -> HeldOutSystem:
        row_mask = training_mask & ~labels.index.isin(held_out_rows)
        if np.array_equal(row_mask, training_mask):  # calibration speakers, on whom no stage was trained
            return HeldOutSystem(system, embeddings_by_frontend)
        embeddings = dict(embeddings_by_frontend)
        if held_out_embeddings and len(folds := labels["fold"][held_out_rows].unique()) == 1:
            for name in embeddings:
                if held_out_embeddings[name]:
                    embeddings[name] = held_out_embeddings[name][folds[0]]
        return HeldOutSystem(fit_on_rows(embeddings, row_mask), embeddings)

    trial_labels, trial_notes = relax_trial_constraints(
        labels[is_labeled_training | (labels["split"] == "calibration")]
    )
    system = fit_on_rows(embeddings_by_frontend, training_mask)
    calibration = cross_fit_calibration(fit_without_rows, trial_labels, fusion, progress)

    notes = [note for name in embeddings_by_frontend for note in vector_sets[name].notes]
    notes += trial_notes
    augmented_speaker_count = backend_labels["speaker"][training_mask].nunique()
    if augmented_speaker_count > labels["speaker"][training_mask].nunique():
        text = (
            "Copies at other speeds count as new speakers, "
            f"so the back ends see {augmented_speaker_count:,} for {len(system.speakers):,}."
        )
        notes.append(Notice("speed_copies_as_speakers", text))
    if fusion.bandwidth_dependent and labels["narrow"][training_mask].nunique() > 1:
        notes += check_bandwidth_support(system.subsystems, fusion)
    notes += [note for subsystem in system.subsystems for note in subsystem.backend.notes]
    return replace(system, calibration=calibration, notes=tuple(dict.fromkeys(notes)))


def fit_single_backend_system(system: System | None, name: str, vector_set: VectorSet, config: BackendConfig) -> System:
    """Fit one calibrated back end on `vector_set`. It reads audio if `system` has the front end that made the set."""
    fusion = FusionConfig(backends={name: config})
    if system is None or name not in system.frontends or system.frontend_fingerprints[name] != vector_set.frontend:
        return fit_system({name: vector_set}, fusion)
    fitted_system = fit_system({name: vector_set}, fusion, {name: system.frontends[name]})
    return replace(fitted_system, corpus_name=system.corpus_name)
