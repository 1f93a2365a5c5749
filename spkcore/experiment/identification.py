"""The experiment of the Fishervoice paper (Li, Jiang and Meng, 2010) on recordings: closed-set identification, with
every system trained on the enrolment alone."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.experiment.identification_data import load_closed_set_speech
from spkcore.experiment.identification_fishervoice import evaluate_fishervoice
from spkcore.experiment.identification_gmm import evaluate_baselines
from spkcore.experiment.identification_result import (
    COMPONENT_COUNTS,
    PAPER_K,
    QUESTIONS,
    AccuracyRow,
    DifferenceRow,
    IdentificationResult,
    Variant,
)
from spkcore.frontend.speech_report import RECORDING_SKIPPED
from spkcore.metrics.accuracy import compute_accuracy_interval, compute_difference_interval
from spkcore.system.recipes import FISHERVOICE_PAPER_UBM
from spkcore.types.corpus import Corpus
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress


def identify_corpus(
    corpus: Corpus, progress: ProgressCallback = ignore_progress, component_counts: Sequence[int] = COMPONENT_COUNTS
) -> IdentificationResult:
    """Compute the paper's table and its sweep of K. Sizes that the corpus cannot support are reduced, with a note."""
    data, split_notes = load_closed_set_speech(corpus, progress)
    enrollment_mask = data.training_mask
    speakers = pd.Index(data.labels["speaker"][enrollment_mask].unique()).get_indexer(data.labels["speaker"])
    is_repeat = ~enrollment_mask & data.labels["id"].isin(data.repeated_ids).to_numpy()
    test_mask = ~enrollment_mask & (speakers >= 0) & ~is_repeat
    if speakers.max() < 1 or not test_mask.any():
        cause = next((note for note in data.notes if note.code == RECORDING_SKIPPED), "")
        raise InputError(f"Too few recordings of {corpus.name} can be used. {cause}".rstrip())
    notes = [*data.notes, *split_notes]
    if is_repeat.any():
        text = f"Left out {is_repeat.sum():,} test recordings that repeat another recording."
        notes.append(Notice("repeated_tests_dropped", text))
    if unenrolled_count := np.sum(speakers < 0):
        text = f"Left out {unenrolled_count:,} test recordings of speakers who have no usable enrolment."
        notes.append(Notice("unenrolled_tests_dropped", text))

    rows: list[AccuracyRow] = []
    differences: list[DifferenceRow] = []
    for requested_count in component_counts:
        ubm = replace(FISHERVOICE_PAPER_UBM, n_components=requested_count).train_ubm(data)
        notes += ubm.notes
        component_count = len(ubm.gmm.weights)
        if any(row.component_count == component_count for row in rows):
            continue  # A small corpus reduced two requested sizes to the same one.
        baseline_hits, baseline_notes = evaluate_baselines(data, ubm.gmm, speakers, test_mask)
        fishervoice_hits, fishervoice_note = evaluate_fishervoice(data, ubm.gmm, test_mask)
        hits = baseline_hits | fishervoice_hits
        rows += _build_accuracy_rows(hits, speakers[test_mask], component_count)
        differences += _build_difference_rows(hits, speakers[test_mask], component_count)
        notes += [note.with_prefix(f"M = {component_count}: ") for note in (*baseline_notes, fishervoice_note)]
    return IdentificationResult(
        corpus=corpus.name,
        speaker_count=int(speakers.max()) + 1,
        enrollment_count=int(enrollment_mask.sum()),
        test_count=int(test_mask.sum()),
        results=tuple(row for row in rows if row.k in (None, PAPER_K)),
        sweep=tuple(row for row in rows if row.k is not None),
        differences=tuple(differences),
        notes=tuple(dict.fromkeys(notes)),
    )


def _build_accuracy_rows(
    hits: Mapping[Variant, np.ndarray], speakers: np.ndarray, component_count: int
) -> list[AccuracyRow]:
    return [
        AccuracyRow(
            method, component_count, float(values.mean()), setting, k, *compute_accuracy_interval(values, speakers)
        )
        for (method, setting, k), values in hits.items()
    ]


def _build_difference_rows(
    hits: Mapping[Variant, np.ndarray], speakers: np.ndarray, component_count: int
) -> list[DifferenceRow]:
    rows = []
    for system, baseline in (pair for pairs in QUESTIONS.values() for pair in pairs):
        if system in hits and baseline in hits:
            differences = hits[system] - hits[baseline]
            interval = compute_difference_interval(differences, speakers) or (None, None)
            rows.append(
                DifferenceRow(system.name, baseline.name, component_count, float(differences.mean()), *interval)
            )
    return rows
