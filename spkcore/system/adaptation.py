"""Adapting a trained system to a user's own domain from a little data."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.calibration.fit import adapt_calibration, attach_reference_scores
from spkcore.calibration.held_out import count_speakers_with_targets
from spkcore.corpus.splits import assign_speaker_folds, select_training_rows
from spkcore.metrics.detection import Roc
from spkcore.system.backend_adapt import adapt
from spkcore.system.extraction import check_speaker_overlap, extract_vectors
from spkcore.system.held_out import MIN_TRAINING_SPEAKERS, relax_trial_constraints, score_calibration_trials
from spkcore.system.model import System
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress

RELEVANCE_FACTOR = 5  # with this many labelled speakers, the new data and the model's calibration have equal weight

NOT_RECALIBRATED = Notice(
    "not_recalibrated",
    f"Recalibrating, and measuring the gain, take {MIN_TRAINING_SPEAKERS} labelled speakers with repeat recordings.",
)
CROSS_VALIDATED_GAIN = Notice(
    "cross_validated_gain", "The gain is measured on each half of the speakers, after adapting to the other half."
)


class AdaptationResult(NamedTuple):
    """`table` has the columns `system`, `eer`, `cllr` and `min_cllr`. It is empty if there are too few labels."""

    system: System
    table: pd.DataFrame
    notes: tuple[Notice, ...]


def adapt_system(
    system: System,
    corpus: Corpus | VectorSet,
    progress: ProgressCallback = ignore_progress,
    speaker_count: float | None = None,
) -> AdaptationResult:
    """Move the back ends' mean, PLDA and cohort towards `corpus`. With speaker labels, adapt the calibration too.

    An `eval` split is not used. `speaker_count` is the approximate number of speakers in an unlabelled corpus.
    """
    corpus = select_training_rows(corpus)
    vector_set = corpus if isinstance(corpus, VectorSet) else extract_vectors(system, corpus, progress=progress)
    system.check_embeddings(vector_set.frontend, vector_set.vectors.shape[1], "The corpus")
    notes = vector_set.notes + check_speaker_overlap(system, vector_set.labels)
    labeled_set = vector_set.select_rows(vector_set.labels["speaker"] != "")
    if count_speakers_with_targets(labeled_set.labels.assign(session="")) < MIN_TRAINING_SPEAKERS:
        if len(labeled_set.labels) == len(vector_set.labels):
            speaker_count = labeled_set.labels["speaker"].nunique()
        adapted_system = _adapt_backends(system, vector_set, speaker_count)
        table = pd.DataFrame()
        summary = adapted_system.subsystems[0].backend.notes[-1]  # the notice that `adapt` appended
        if speaker_count is None:
            summary = Notice(summary.code, f"{summary} That number is a rough guess, so give your own if you can.")
        notes += (summary, NOT_RECALIBRATED)
    else:
        labels, trial_notes = relax_trial_constraints(labeled_set.labels)
        labeled_set = replace(labeled_set, labels=labels)
        adapted_system = _adapt_backends_and_calibration(system, labeled_set)
        table = _cross_validate_adaptation(system, labeled_set)
        notes += (*trial_notes, CROSS_VALIDATED_GAIN)
    speakers = tuple(dict.fromkeys([*system.speakers, *labeled_set.labels["speaker"]]))
    if system.training_sketch and len(labeled_set.labels):
        row_mask = np.ones(len(labeled_set.labels), bool)
        sketch = system.training_sketch.add_vectors(labeled_set.vectors, labeled_set.labels["speaker"], row_mask)
        adapted_system = replace(adapted_system, training_sketch=sketch)
    return AdaptationResult(replace(adapted_system, speakers=speakers, notes=notes), table, notes)


def _adapt_backends(system: System, vector_set: VectorSet, speaker_count: float | None) -> System:
    """Adapt without labels. A bandwidth's back end is adapted only to embeddings of that bandwidth."""
    bandwidths = system.get_bandwidths(vector_set.vectors)
    subsystems = []
    for subsystem in system.subsystems:
        embeddings = system.select_embeddings(vector_set.vectors, subsystem.frontend_names)
        bandwidth_backends = dict(subsystem.bandwidth_backends)
        for bandwidth, backend in subsystem.bandwidth_backends.items():
            if bandwidth in bandwidths:
                bandwidth_backends[bandwidth] = adapt(backend, embeddings[bandwidths == bandwidth], speaker_count)
        adapted_backend = adapt(subsystem.backend, embeddings, speaker_count)
        subsystems.append(replace(subsystem, backend=adapted_backend, bandwidth_backends=bandwidth_backends))
    return replace(system, subsystems=tuple(subsystems))


def _adapt_backends_and_calibration(system: System, vector_set: VectorSet) -> System:
    speaker_count = vector_set.labels["speaker"].nunique()
    adapted_system = _adapt_backends(system, vector_set, speaker_count)
    trials = score_calibration_trials(adapted_system, vector_set.vectors, vector_set.labels)
    if system.calibration is None or trials is None or not trials.has_both_classes:
        return adapted_system
    calibration = adapt_calibration(system.calibration, trials, speaker_count / (speaker_count + RELEVANCE_FACTOR))
    origin = f"trials among the {speaker_count:,} speakers that it was adapted to"
    return replace(adapted_system, calibration=attach_reference_scores(calibration, trials, origin))


def _cross_validate_adaptation(system: System, vector_set: VectorSet) -> pd.DataFrame:
    """Adapt on each half of the speakers, test on the other half, and pool the scores."""
    first_half = assign_speaker_folds(vector_set.labels, 2) == 0
    llrs = defaultdict(list)
    is_target = defaultdict(list)
    for adaptation_mask in (first_half, ~first_half):
        adaptation_set = vector_set.select_rows(adaptation_mask)
        test_set = vector_set.select_rows(~adaptation_mask)
        candidates = {
            "As it was": system,
            "Adapted without labels": _adapt_backends(system, adaptation_set, None),
            "Adapted with labels": _adapt_backends_and_calibration(system, adaptation_set),
        }
        for name, candidate in candidates.items():
            trials = score_calibration_trials(candidate, test_set.vectors, test_set.labels)
            if trials is None:
                return pd.DataFrame()
            llrs[name].append(candidate.fuse_scores(trials.scores, trials.quality))
            is_target[name].append(trials.is_target)
    rows = []
    for name in llrs:
        roc = Roc(np.concatenate(llrs[name]), np.concatenate(is_target[name]))
        rows.append({"system": name, "eer": roc.eer, "cllr": roc.cllr, "min_cllr": roc.min_cllr})
    return pd.DataFrame(rows)
