"""A calibrated, checked model from a pretrained speaker network and a few hundred labelled recordings.

The score is the plain cosine. A back end fitted on so few speakers, even only their mean, would give the voices of any
other domain a common offset, and so raise their non-target scores.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.augmentation.config import AugmentationConfig
from spkcore.calibration.fit import ScoredTrials, attach_reference_scores, fit_calibration
from spkcore.calibration.held_out import count_speakers_with_targets
from spkcore.config import BackendConfig
from spkcore.corpus.inspection import inspect_corpus
from spkcore.corpus.splits import assign_speaker_folds, ensure_train_eval_split, summarize_speakers
from spkcore.corpus.trials import build_trials
from spkcore.frontend.onnx_network import Onnx
from spkcore.frontend.onnx_quantization import quantize_frontend
from spkcore.frontend.speech_data import SpeechData
from spkcore.metrics.detection import DetectionMetrics, compute_metrics
from spkcore.scoring.scorer import Cosine
from spkcore.storage.archive import compute_digest
from spkcore.system.backend import Backend
from spkcore.system.held_out import relax_trial_constraints, score_calibration_trials
from spkcore.system.model import System
from spkcore.system.subsystem import Subsystem
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.progress import ProgressCallback, ignore_progress

FRONTEND_NAME = "onnx"
AUGMENTATION = AugmentationConfig(channels=("tel", "room"), random_crops=True)
MIN_SPEAKERS = 12  # with target trials
MAX_SPEAKERS = 100
MAX_RECORDINGS = 400  # with their copies, about two hours of speech
MAX_RECORDING_SECONDS = 8
MAX_EER = 0.06
MAX_CLLR = 0.4
# Different people score higher than audiobook readers if they share a microphone, a text, an accent or an age. So the
# calibration sees one non-target trial in HARD_TRIAL_INTERVAL raised by this fraction of the gap to the target mean.
HARD_TRIAL_INTERVAL = 10
HARD_TRIAL_SHIFT = 0.62


class PretrainedResult(NamedTuple):
    """A model, its embeddings of the calibration sample, and its metrics on held-out speakers of that sample."""

    system: System
    vector_set: VectorSet
    metrics: DetectionMetrics


def build_pretrained_system(
    frontend: Onnx, corpus: Corpus, progress: ProgressCallback = ignore_progress, *, quantize: bool = True
) -> PretrainedResult:
    """Calibrate `frontend` on a sample of `corpus`. Raises InputError if its error exceeds `MAX_EER` or `MAX_CLLR`.

    With `quantize`, the model has the network that `quantize_frontend` returns, and the check applies to that.
    """
    sample = _sample_corpus(corpus, progress)
    speech_data = SpeechData(sample, AUGMENTATION, [frontend.fbank_config], 0, progress)
    if quantize:
        frontend = quantize_frontend(frontend, speech_data)
    embeddings = speech_data.extract_embeddings(frontend, "Embedding speech")
    progress("Calibrating and checking", 0, 1)
    fingerprint = f"{FRONTEND_NAME}-{compute_digest(frontend)[:8]}"
    vector_set = VectorSet(embeddings, speech_data.labels.drop(columns="fold"), fingerprint, sample.notes)
    system = _build_cosine_system(frontend, vector_set, corpus.name)

    labels, trial_notes = relax_trial_constraints(vector_set.labels)
    system_embeddings = system.join_embeddings({FRONTEND_NAME: embeddings}, labels)
    metrics = _cross_validate(system, system_embeddings, labels, labels["id"].isin(sample.labels["id"]).to_numpy())
    if metrics.eer > MAX_EER or metrics.cllr > MAX_CLLR:
        raise InputError(
            f"The network fails its check, with an EER of {metrics.eer:.1%} and a Cllr of {metrics.cllr:.2f} on "
            f"held-out speakers of {corpus.name} (the limits are {MAX_EER:.0%} and {MAX_CLLR}): it is not a good "
            f"speaker model for that speech, or it expects other input than {frontend.describe_input()}."
        )
    system = replace(_calibrate_system(system, system_embeddings, labels), notes=sample.notes + trial_notes)
    uncropped_set = replace(vector_set, labels=labels).select_rows(~labels["excerpt"])
    split_labels, _ = ensure_train_eval_split(uncropped_set.labels)  # for comparing back ends
    progress("Calibrating and checking", 1, 1)
    return PretrainedResult(system, replace(uncropped_set, labels=split_labels), metrics)


def select_recordings(labels: pd.DataFrame) -> pd.DataFrame:
    """Return a seeded sample of the rows, taken round-robin over the speakers and over each one's sessions."""
    speakers = summarize_speakers(labels).sample(frac=1, random_state=0)
    speaker_names = speakers.sort_values("has_target_trials", ascending=False, kind="stable").index[:MAX_SPEAKERS]
    rows = labels[labels["speaker"].isin(speaker_names)].sample(frac=1, random_state=0)
    for group_columns in (["speaker", "session"], ["speaker"]):
        rows = rows.iloc[np.argsort(rows.groupby(group_columns).cumcount().to_numpy(), kind="stable")]
    return rows.head(MAX_RECORDINGS).sort_index().reset_index(drop=True)


def _sample_corpus(corpus: Corpus, progress: ProgressCallback) -> Corpus:
    """Return the first `MAX_RECORDING_SECONDS` of each usable recording of `select_recordings`, without eval rows."""
    labels = select_recordings(corpus.labels[corpus.labels["split"] != "eval"]).assign(split="train")
    if len(labels):
        labels = inspect_corpus(replace(corpus, labels=labels), progress).labels.reset_index(drop=True)
    speaker_count = count_speakers_with_targets(labels.assign(session=""))
    if speaker_count < MIN_SPEAKERS:
        raise InputError(
            f"Calibration needs at least {MIN_SPEAKERS} labelled speakers with two usable recordings each, "
            f"and {corpus.name} has {speaker_count} outside its eval split."
        )
    is_long = labels["seconds"] > MAX_RECORDING_SECONDS
    ends = labels["end"].mask(is_long, labels["start"] + MAX_RECORDING_SECONDS)
    return replace(corpus, labels=labels.assign(end=ends))


def _build_cosine_system(frontend: Onnx, vector_set: VectorSet, corpus_name: str) -> System:
    dimension = vector_set.vectors.shape[1]
    config = BackendConfig(projection="none", scorer="cosine")
    backend = Backend(config=config, mean=np.zeros(dimension), scorer=Cosine())
    return System(
        frontends={FRONTEND_NAME: frontend},
        frontend_dimensions={FRONTEND_NAME: dimension},
        frontend_fingerprints={FRONTEND_NAME: vector_set.frontend},
        subsystems=(Subsystem(name=FRONTEND_NAME, frontend_names=(FRONTEND_NAME,), backend=backend),),
        corpus_name=corpus_name,
        speakers=tuple(vector_set.labels["speaker"].unique()),
    )


def _calibrate_system(system: System, embeddings: np.ndarray, labels: pd.DataFrame) -> System:
    """Return `system` with a calibration on all trials among these rows. Its reference scores are not shifted."""
    trials = score_calibration_trials(system, embeddings, labels.reset_index(drop=True))
    if trials is None or not trials.has_both_classes:
        raise InputError(f"{system.corpus_name} gives too few trials to calibrate on: add speakers or recordings.")
    origin = f"trials among {labels['speaker'].nunique():,} speakers of {system.corpus_name}"
    calibration = fit_calibration(raise_nontarget_scores(trials), trials.count_session_pairs(), origin)
    return replace(system, calibration=attach_reference_scores(calibration, trials, origin))


def raise_nontarget_scores(trials: ScoredTrials) -> ScoredTrials:
    """Shift some non-target scores of each bandwidth. Sides of different bandwidths share no channel, and stay."""
    scores = trials.scores.copy()
    quality = trials.quality
    for narrowband_fraction in (0, 1):
        is_selected = (quality.mixed_bandwidth == 0) & (quality.both_narrowband == narrowband_fraction)
        target_rows = np.flatnonzero(is_selected & trials.is_target)
        nontarget_rows = np.flatnonzero(is_selected & ~trials.is_target)
        if len(target_rows) and len(nontarget_rows):
            gap = scores[target_rows].mean() - scores[nontarget_rows].mean()
            scores[nontarget_rows[::HARD_TRIAL_INTERVAL]] += HARD_TRIAL_SHIFT * gap
    return trials._replace(scores=scores)


def _cross_validate(
    system: System, embeddings: np.ndarray, labels: pd.DataFrame, is_original: np.ndarray
) -> DetectionMetrics:
    """Calibrate on each half of the speakers, score the other half's original recordings, and pool the LLRs."""
    is_first_half = assign_speaker_folds(labels, 2) == 0
    llrs = []
    is_target = []
    for calibration_mask in (is_first_half, ~is_first_half):
        calibrated_system = _calibrate_system(system, embeddings[calibration_mask], labels[calibration_mask])
        test_mask = is_original & ~calibration_mask
        trials = build_trials(labels[test_mask].reset_index(drop=True))
        tests = embeddings[test_mask]
        llrs.append(calibrated_system.score_trials(tests, tests, trials.enroll_indices, trials.test_indices))
        is_target.append(trials.is_target)
    return compute_metrics(np.concatenate(llrs), np.concatenate(is_target))
