"""Closed-set identification on vectors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spkcore.corpus.copies import CopyIndex
from spkcore.corpus.splits import split_for_identification
from spkcore.experiment.partition import drop_repeated_rows
from spkcore.experiment.systems import ComparedSystem, apply_used_dimensions, get_by_vector_set
from spkcore.metrics.accuracy import compute_accuracy_interval
from spkcore.metrics.detection import compute_identification_hits
from spkcore.system.backend import Backend
from spkcore.system.backend_fit import BackendFitter
from spkcore.types.vector_set import VectorSet
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.notices import Notice

DEFAULT_SYSTEM_SPECS = (
    "fishervoice,scorer=euclidean,length_norm=false",
    "fishervoice,scorer=cosine,length_norm=false",
    "lda",
)


class ClosedSetRows(NamedTuple):
    """The row indices of the enrolment and of the tests, and notes on the split."""

    enrollment_rows: np.ndarray
    test_rows: np.ndarray
    notes: tuple[Notice, ...]


class ClosedSetResult(NamedTuple):
    """Each test's hit, and the errors: `speaker`, `predicted_speaker`, `tests` and their `share` of the speaker's."""

    hits: np.ndarray
    confusions: pd.DataFrame

    @property
    def accuracy(self) -> float:
        """The fraction of tests identified."""
        return float(self.hits.mean())


def select_closed_set_rows(labels: pd.DataFrame) -> ClosedSetRows:
    """Apply `split_for_identification` to the most frequent channel, without augmented copies."""
    channels = labels["channel"].where(labels["split"] != "extra")
    channel_counts = channels.value_counts()
    rows = np.flatnonzero(channels == channel_counts.idxmax())
    split = split_for_identification(labels.iloc[rows])
    notes = split.notes
    if len(channel_counts) > 1:
        text = f"Identification uses only the most frequent channel, {channel_counts.idxmax()!r}."
        notes += (Notice("single_channel_identification", text),)
    return ClosedSetRows(rows[split.enroll_mask], rows[split.test_mask], notes)


def split_enrollment_and_test(vector_set: VectorSet) -> tuple[VectorSet, VectorSet, tuple[Notice, ...]]:
    """Split into the enrolment and the tests of `select_closed_set_rows`, without repeated vectors, and give notes."""
    vector_set, repeat_notes = drop_repeated_rows(vector_set, CopyIndex(vector_set))
    rows = select_closed_set_rows(vector_set.labels)
    notes = (*repeat_notes, *rows.notes)
    return vector_set.select_rows(rows.enrollment_rows), vector_set.select_rows(rows.test_rows), notes


def identify_test_vectors(backend: Backend, enrollment_set: VectorSet, test_set: VectorSet) -> ClosedSetResult:
    """Assign each test vector to the enrolled speaker with the highest score."""
    rows_by_speaker = enrollment_set.labels.groupby("speaker").indices
    speaker_names = pd.Index(list(rows_by_speaker))
    candidates = np.arange(len(speaker_names))
    enrollments = backend.prepare([enrollment_set.vectors[rows] for rows in rows_by_speaker.values()])
    true_speakers = speaker_names.get_indexer(test_set.labels["speaker"])
    test_count = len(true_speakers)
    hits = np.empty(test_count)
    predictions = np.empty(test_count, int)
    for block in iterate_blocks(test_count, len(speaker_names)):
        scores = backend.matrix(enrollments, test_set.vectors[block])
        hits[block] = compute_identification_hits(scores, candidates, true_speakers[block])
        predictions[block] = scores.argmax(axis=0)

    decisions = pd.DataFrame({"speaker": test_set.labels["speaker"], "predicted_speaker": speaker_names[predictions]})
    counts = decisions.value_counts().reset_index(name="tests")
    counts["share"] = counts["tests"] / counts.groupby("speaker")["tests"].transform("sum")
    confusions = counts[counts["speaker"] != counts["predicted_speaker"]].reset_index(drop=True)
    return ClosedSetResult(hits, confusions)


def evaluate_identification(
    vector_sets: Mapping[str, VectorSet], systems: Sequence[ComparedSystem]
) -> tuple[list[dict[str, Any]], list[Notice]]:
    """Compute each system's row with its `accuracy`, the 95% interval `low` to `high` and the `tests`, and notes.

    As in the Fishervoice paper, each back end is trained on the enrolment alone.
    """
    figures_by_system = {}
    used_configs = {}
    notes: list[Notice] = []
    for vector_set_name in dict.fromkeys(system.vector_set_name for system in systems):
        vector_set = get_by_vector_set(vector_sets, vector_set_name)
        enrollment_set, test_set, split_notes = split_enrollment_and_test(vector_set)
        fitter = BackendFitter(enrollment_set)
        notes += [*vector_set.notes, *split_notes]
        for system in systems:
            if system.config and system.vector_set_name == vector_set_name:
                backend = fitter.fit(system.config)
                result = identify_test_vectors(backend, enrollment_set, test_set)
                low, high = compute_accuracy_interval(result.hits, pd.factorize(test_set.labels["speaker"])[0])
                figures_by_system[system] = {
                    "accuracy": result.accuracy,
                    "low": low,
                    "high": high,
                    "tests": len(result.hits),
                }
                used_configs[vector_set_name, system.config] = backend.config
                notes += backend.notes
    renamed = apply_used_dimensions(figures_by_system, lambda name, config: used_configs[name, config])
    rows = [
        system.build_description() | figures
        for system, figures in zip(renamed, figures_by_system.values(), strict=True)
    ]
    return rows, list(dict.fromkeys(notes))
