"""Systems that a comparison does not train: plain cosine, score files, models, baselines and stored scores."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from msgspec import Struct, field
from msgspec.structs import replace

from spkcore import bundle
from spkcore.experiment.study import Study
from spkcore.io.trial_matching import align_scores
from spkcore.scoring.scorer import score_cosine
from spkcore.storage.archive import compute_digest, load_record, save_record
from spkcore.storage.record import FrozenRecord
from spkcore.system.extraction import join_vector_sets
from spkcore.system.model import System
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

COSINE_SPEC = "cosine"  # the `--system` value of plain cosine scoring
COSINE_NAME = "Plain cosine"


class ExternalScores(Struct, frozen=True, eq=False):
    """One system that supplies its own scores.

    Attributes
    ----------
    name : str
        The system's name in tables.
    score_trials : callable
        Maps a study and one of its conditions to the scores, in the order of `Study.get_trials`.
    notes : tuple of Notice
        Remarks that the comparison repeats.
    cache_key : str
        For callers that cache results. With `name`, it identifies the scores.
    command_options : mapping
        The options of `spkcore compare` that add this system. A score file has none.
    is_calibrated : bool
        Whether a comparison takes the scores as log likelihood ratios.
    exclusion : Notice, optional
        Why the system cannot be evaluated on these speakers. A comparison reports that in place of its figures.
    """

    name: str
    score_trials: Callable[[Study, str], np.ndarray]
    notes: tuple[Notice, ...] = ()
    cache_key: str = ""
    command_options: Mapping[str, object] = {}
    is_calibrated: bool = True
    exclusion: Notice | None = None

    @classmethod
    def from_cosine(cls) -> Self:
        """Score by the cosine of the study's vectors as they are, which needs no training."""

        def score_trials(study: Study, condition: str) -> np.ndarray:
            trials = study.get_trials(condition)
            vectors = study.eval.vectors
            return score_cosine(study.group_enrollments(vectors), vectors, trials.enroll_indices, trials.test_indices)

        return cls(COSINE_NAME, score_trials, (), COSINE_SPEC, {"system": COSINE_SPEC}, is_calibrated=False)

    @classmethod
    def from_table(cls, name: str, table: pd.DataFrame, cache_key: str = "") -> Self:
        """Look scores up by id in a table of `enrol`, `test` and `score`. A missing trial is an error."""

        def score_trials(study: Study, condition: str) -> np.ndarray:
            trials = study.build_trial_table(condition)
            return align_scores(table, trials["enrol"], trials["test"], f"{name}, in the {condition} condition,")

        return cls(name, score_trials, cache_key=cache_key)

    @classmethod
    def from_model(
        cls,
        name: str,
        system: System,
        vector_sets: Mapping[str, VectorSet],
        study: Study,
        cache_key: str = "",
        command_options: Mapping[str, object] | None = None,
    ) -> Self:
        """Score with a saved model. One that was trained on a test speaker of `study` gets an `exclusion`."""
        score_trials = partial(_score_with_model, name, system, vector_sets)
        exclusion = _report_seen_speakers(name, system, _build_model_eval_set(system, vector_sets, study))
        text = f"The training speakers of {name} are unknown. If any of them is tested, its figures are optimistic."
        notes = () if system.speakers else (Notice("training_speakers_unknown", text),)
        return cls(name, score_trials, notes, cache_key, command_options or {}, exclusion=exclusion)

    @classmethod
    def from_arrays(
        cls,
        name: str,
        scores: Mapping[str, np.ndarray],
        trial_digests: Mapping[str, str],
        notes: tuple[Notice, ...] = (),
    ) -> Self:
        """Use precomputed scores by condition, for the trial lists that `compute_trial_digests` described."""

        def score_trials(study: Study, condition: str) -> np.ndarray:
            if trial_digests.get(condition) != _compute_trial_digest(study, condition):
                raise InputError(f"{name} was not scored on this corpus's {condition} trials.")
            return scores[condition].astype(float)

        return cls(name, score_trials, notes)


def _report_seen_speakers(name: str, system: System, eval_set: VectorSet) -> Notice | None:
    if system.training_sketch:
        seen_speakers = system.training_sketch.find_tested_speakers(eval_set)
    else:
        seen_speakers = sorted(set(eval_set.labels["speaker"].unique()) & set(system.speakers))
    if not seen_speakers:
        return None
    evidence = "names or vectors" if system.training_sketch else "names"
    test_speakers = set(eval_set.labels["speaker"].unique()) - {""}
    text = (
        f"{name} gets no figure and no verdict: it was trained on {len(seen_speakers):,} of the {len(test_speakers):,} "
        f"test speakers, to judge by their {evidence} ({format_truncated_list(seen_speakers, 3)}). Test it on other "
        "speakers, train it on a corpus with an eval split, or rename the speakers if they are other people."
    )
    return Notice("training_speaker_overlap", text)


def _build_model_eval_set(system: System, vector_sets: Mapping[str, VectorSet], study: Study) -> VectorSet:
    """Return the test rows of `study` as the embeddings that `system` scores."""
    eval_set = study.eval
    if system.frontends and eval_set.frontend != system.fingerprint:
        # The study holds one front end's vectors, and the model takes those of all its front ends.
        eval_sets = {
            frontend_name: vector_set.select_rows(vector_set.labels["id"].isin(eval_set.labels["id"]))
            for frontend_name, vector_set in vector_sets.items()
            if frontend_name in system.frontend_dimensions
        }
        eval_set = replace(join_vector_sets(system, eval_sets), labels=eval_set.labels)
    system.check_embeddings(eval_set.frontend, eval_set.vectors.shape[1], "The corpus")
    return eval_set


def _score_with_model(
    name: str, system: System, vector_sets: Mapping[str, VectorSet], study: Study, condition: str
) -> np.ndarray:
    eval_set = _build_model_eval_set(system, vector_sets, study)
    if exclusion := _report_seen_speakers(name, system, eval_set):
        raise InputError(exclusion)
    trials = study.get_trials(condition)
    enrollments = study.group_enrollments(eval_set.vectors)
    return system.score_trials(enrollments, eval_set.vectors, trials.enroll_indices, trials.test_indices)


def _compute_trial_digest(study: Study, condition: str) -> str:
    trials = study.get_trials(condition)
    row_indices = np.array([trials.enroll_indices, trials.test_indices], np.int64)
    return compute_digest([study.eval.labels["id"].tolist(), row_indices])


def compute_trial_digests(study: Study) -> dict[str, str]:
    """Compute a digest of each condition's trial list, so that stored scores are never used for other trials."""
    return {condition: _compute_trial_digest(study, condition) for condition in study.conditions}


class _ScoreFile(FrozenRecord, frozen=True, eq=False):
    """The file format of `save_external_scores`."""

    KIND: ClassVar[str] = "StoredScores"

    scores: dict[str, dict[str, np.ndarray]] = field(name="scores")  # by system, then by condition
    trial_digests: dict[str, str] = field(name="keys")
    notes: tuple[Notice, ...] = field(name="notes", default=())


def save_external_scores(path: Path, study: Study, systems: Sequence[ExternalScores]) -> None:
    """Score every condition of `study` and save the scores as float16, for use where the audio is unavailable."""
    scores = {
        system.name: {
            condition: system.score_trials(study, condition).astype(np.float16) for condition in study.conditions
        }
        for system in systems
    }
    notes = tuple(dict.fromkeys(note for system in systems for note in system.notes))
    save_record(path, _ScoreFile(scores, compute_trial_digests(study), notes))


def load_external_scores(path: Path) -> list[ExternalScores]:
    """Load the systems that `save_external_scores` wrote. Each has all the file's notes."""
    file = load_record(path, _ScoreFile)
    return [
        ExternalScores.from_arrays(name, scores, file.trial_digests, file.notes) for name, scores in file.scores.items()
    ]


def _load_bundled_scores(path: Path, option_name: str) -> list[ExternalScores]:
    systems = load_external_scores(path)
    names = ", ".join(system.name for system in systems)
    note = Notice("stored_scores", f"The scores of {names} are stored, because the corpus's audio does not ship.")
    return [
        replace(system, notes=(note, *system.notes), cache_key=option_name, command_options={option_name: True})
        for system in systems
    ]


def load_bundled_model_scores() -> list[ExternalScores]:
    """Load the bundled model's stored scores on the bundled corpus."""
    return _load_bundled_scores(bundle.MODEL_SCORES_PATH, "with_model")


def load_bundled_baseline_scores() -> list[ExternalScores]:
    """Load the stored scores of GMM-UBM, JFA and the SVM on the bundled corpus."""
    return _load_bundled_scores(bundle.BASELINE_SCORES_PATH, "baselines")
