"""Vectors under study: back ends are trained on some speakers, and scored on the trials of the others."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import compress, starmap
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.calibration.held_out import split_held_out_folds
from spkcore.calibration.linear import LinearCalibration, fit_linear_calibration
from spkcore.config import BackendConfig
from spkcore.corpus.copies import REPEATED_VECTORS, CopyIndex
from spkcore.corpus.trials import MAX_TRIALS, select_rows_by_label
from spkcore.experiment.conditions import (
    POOLED_CONDITION,
    Condition,
    Conditions,
    ListedConditions,
    PairedConditions,
    list_label_columns,
)
from spkcore.experiment.partition import partition_by_folds, partition_by_split, partition_by_trial_list
from spkcore.experiment.trial_list import TrialList, resolve_trial_list
from spkcore.metrics.detection import Roc
from spkcore.scoring.normalization import normalize_trial_scores
from spkcore.system.backend import Backend, PreparedTrialSide
from spkcore.system.backend_fit import BackendFitter
from spkcore.system.backend_labels import canonicalize_config, format_backend_label, get_methods
from spkcore.types.trials import Trials
from spkcore.types.vector_set import VectorSet
from spkcore.utils.cache import LruCache
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import map_in_threads, map_tasks
from spkcore.utils.text import format_truncated_list

T = TypeVar("T")

CACHE_BYTES = 256 << 20
MAX_FOLD_TRIALS = 100_000
MIN_SPEAKERS_PER_FOLD = 3
MAX_NAMED_VALUES = 12
MAX_THREADED_TRAINING_SIZE = 1 << 23
"""Back ends on more training values than this are fitted one at a time, since each fit holds a copy of them."""


def map_backend_tasks(
    function: Callable[..., T], tasks: Sequence[tuple["Study", BackendConfig, *tuple[Any, ...]]]
) -> Generator[T, None, None]:
    """Run tasks that each fit a back end in a study: on the cluster if one is connected, and otherwise locally.

    Closing the generator cancels the remaining tasks.
    """
    if all(get_methods(config)[0].storable for _, config, *_ in tasks):
        is_small = all(study.train.vectors.size <= MAX_THREADED_TRAINING_SIZE for study, *_ in tasks)
        yield from map_tasks(function, tasks, "threads" if is_small else "sequential")
    else:  # A projection from `register_projection` exists only in this process, and need not be thread-safe.
        yield from starmap(function, tasks)


def score_concurrently(systems: Iterable[tuple["Study", BackendConfig]], condition: str) -> None:
    """Cache each back end's scores. Cached ones take no thread, so a single new one has every core for its products."""
    tasks = [(study, config, condition) for study, config in systems if not study.has_cached_scores(config, condition)]
    list(map_backend_tasks(Study.scores, tasks))


class _Side(NamedTuple):
    """A fold's rows, or its enrolments if `is_grouped`, that have a value of the conditions' label."""

    fold_index: int
    value: str | None
    is_grouped: bool


class _FoldTrials(NamedTuple):
    """The trials of one condition in one fold, as indices into the entries of their two sides."""

    selection: np.ndarray | slice  # of the condition's trials
    enrollment_side: _Side
    test_side: _Side
    enrollment_indices: np.ndarray
    test_indices: np.ndarray


def _remove_score_norm(config: BackendConfig) -> BackendConfig:
    return canonicalize_config(replace(config, score_norm="none"))


def _has_both_kinds(trials: Trials) -> bool:
    return bool(trials.is_target.any() and not trials.is_target.all())


def _count_trials(trials: Trials) -> str:
    return f"{trials.is_target.sum():,} target and {np.sum(~trials.is_target):,} non-target trials"


class Study:
    """The scores of any back end in any condition.

    No back end is trained on a speaker whom it scores, or on a copy of a test vector: such rows are left out, and so
    are repeats among the test vectors. Threads may share a study. Its results are cached, up to `CACHE_BYTES`.

    Parameters
    ----------
    vectors : VectorSet
        Labelled vectors. A set without an eval split is split by speaker. Rows of other splits are ignored.
    max_trials : int
        The size above which a condition's trials are sampled. A given trial list is never sampled.
    test : VectorSet, optional
        The vectors that `trial_list` names. By default they are rows of `vectors`.
    trial_list : TrialList, optional
        The trials, in place of all pairs of the eval split.
    by : str, optional
        The label column, or the column of the key, whose values define the conditions. Without a trial list, the
        default is the channel.
    folds : int, optional
        The number of cross-validation folds, which test every speaker in place of the eval split.
    enrollment_size : int
        The number of recordings in each enrolment that the study builds.

    Attributes
    ----------
    eval : VectorSet
        The test rows.
    enrollment_labels : DataFrame
        The rows that a trial's `enroll_indices` refer to: `eval.labels`, unless the trial list has enrolments.
    conditions : list of str
        The default conditions that have both target and non-target trials, such as "mic-tel" or "neutral:sad".
    by : str
        The standard name of the column `by`.
    condition_values : list of str
        The values A and B from which any other condition "A:B" can be formed.
    notes : tuple of Notice
        Remarks on the vectors, the split and the trials.
    """

    def __init__(
        self,
        vectors: VectorSet,
        max_trials: int = MAX_TRIALS,
        *,
        test: VectorSet | None = None,
        trial_list: TrialList | None = None,
        by: str = "",
        folds: int = 0,
        enrollment_size: int = 1,
    ) -> None:
        if trial_list is None:
            if test is not None:
                raise InputError("A test set needs a trial list, which says which of its recordings to compare.")
            partition = partition_by_folds(vectors, folds) if folds else partition_by_split(vectors)
            self._conditions: Conditions = PairedConditions(
                partition.eval.labels, by, partition.fold_indices, max_trials, enrollment_size
            )
        else:
            if folds:
                raise InputError("A trial list fixes the test speakers, so it cannot be combined with folds.")
            resolved = resolve_trial_list(trial_list, vectors if test is None else test)
            copy_index = CopyIndex(resolved.test_set)
            partition = partition_by_trial_list(vectors, resolved, copy_index, test is None or test is vectors)
            self._conditions = ListedConditions(resolved, by, copy_index.find_originals())
        self.eval = partition.eval
        self.has_trial_list = trial_list is not None
        self.fold_count = len(partition.folds)
        self.enrollment_labels = self._conditions.enrollment_labels
        self.condition_values = self._conditions.values
        self.by = self._conditions.column if by else ""
        self._folds = partition.folds
        self._fold_indices = partition.fold_indices
        self._cache = LruCache(CACHE_BYTES)
        self._trials: dict[Condition, Trials] = {}
        self._calibration_studies = LruCache(CACHE_BYTES)  # apart from `_cache`, where scores would evict them

        candidates = self._conditions.list_defaults()
        defaults = list(compress(candidates, map(_has_both_kinds, map_in_threads(self._build_trials, candidates))))
        if not defaults:
            counts = _count_trials(self._trials[candidates[0]])
            if trial_list is not None:
                raise InputError(f"{trial_list.name} gives {counts}, and both kinds are needed.")
            exclusions = "".join(f" {note}" for note in partition.notes if note.code == REPEATED_VECTORS)
            raise InputError(
                f"The test speakers give {counts}: it takes two speakers of one sex, and repeat recordings from "
                f"different sessions.{exclusions}"
            )
        self.conditions = [self._conditions.format_name(condition) for condition in defaults]
        trial_notes = [note for condition in defaults for note in self._trials[condition].notes]
        self.notes: tuple[Notice, ...] = tuple(dict.fromkeys([*partition.notes, *trial_notes]))

    @property
    def train(self) -> VectorSet:
        """The training vectors. With folds, those of the first."""
        return self._folds[0].train

    @property
    def fitter(self) -> BackendFitter:
        """The fitter of the back ends on `train`."""
        return self._folds[0].fitter

    @cached_property
    def unseen(self) -> VectorSet:
        """The rows of `eval` whose speakers are not in `train`: all of them, unless there are folds."""
        return self.eval if self.fold_count == 1 else self.eval.select_rows(self._fold_indices == 0)

    @property
    def is_trainable(self) -> bool:
        """Whether there are labelled training vectors. A trial list can be scored by plain cosine without any."""
        return bool((self.train.labels["speaker"] != "").any())

    @cached_property
    def label_columns(self) -> list[str]:
        """The columns of `eval.labels` that can define conditions or break the errors down."""
        return list_label_columns(self.eval.labels)

    @property
    def condition_columns(self) -> list[str]:
        """The valid values of `by`: the further columns of a given key, and `label_columns`."""
        return list(dict.fromkeys([*self._conditions.key_columns, *self.label_columns]))

    def list_all_conditions(self) -> list[str]:
        """List `conditions`, then the other pairs of frequent `condition_values`, which may have no trials."""
        return list(
            dict.fromkeys([*self.conditions, *map(self._conditions.format_name, self._conditions.list_pairs())])
        )

    def _build_trials(self, condition: Condition) -> Trials:
        if condition not in self._trials:
            self._trials[condition] = self._conditions.build_trials(condition)
        return self._trials[condition]

    def _parse_condition(self, name: str) -> Condition:
        condition = self._conditions.parse_name(name)
        if condition is None:
            message = f"There is no condition {name!r} here: choose from {', '.join(self.conditions)}"
            if self.by:
                message += f", or give A:B with any of {format_truncated_list(self.condition_values, MAX_NAMED_VALUES)}"
            elif ":" in name:
                message += ", or name the label column of these values (--by)"
            raise InputError(f"{message}.")
        trials = self._build_trials(condition)
        if not _has_both_kinds(trials):
            raise InputError(f"The condition {name!r} has {_count_trials(trials)}, and both kinds are needed.")
        return condition

    def has_trials(self, condition: str) -> bool:
        """Return whether `condition` names a condition that has both target and non-target trials."""
        parsed = self._conditions.parse_name(condition)
        return parsed is not None and _has_both_kinds(self._build_trials(parsed))

    def get_trials(self, condition: str) -> Trials:
        """Get a condition's trials, as row indices of `enrollment_labels` and of `eval`."""
        return self._trials[self._parse_condition(condition)]

    def select_conditions(self, conditions: Iterable[str] | None) -> list[str]:
        """Check the requested conditions, and return each one's standard name once. An empty request selects all."""
        parsed = map(self._parse_condition, conditions or self.conditions)
        return list(dict.fromkeys(map(self._conditions.format_name, parsed)))

    def list_notes(self, conditions: Iterable[str]) -> list[Notice]:
        """List `notes`, and those of any of `conditions` that is not a default one."""
        return list(
            dict.fromkeys([*self.notes, *(note for name in conditions for note in self.get_trials(name).notes)])
        )

    def select_mean_conditions(self, conditions: Iterable[str]) -> list[str]:
        """Select those of `conditions` that a mean averages, such that no trial counts twice."""
        distinct = self._conditions.select_distinct(list(map(self._parse_condition, conditions)))
        return list(map(self._conditions.format_name, distinct))

    def get_enrollment_rows(self, enrollment_indices: np.ndarray) -> np.ndarray:
        """Get the rows of `eval` that the given enrolments consist of."""
        rows = self._conditions.enrollment_rows
        return enrollment_indices if rows is None else np.concatenate([rows[index] for index in enrollment_indices])

    def group_enrollments(self, vectors: np.ndarray) -> np.ndarray | list[np.ndarray]:
        """Arrange vectors, one for each row of `eval`, as the enrolments that `enroll_indices` refer to."""
        rows = self._conditions.enrollment_rows
        return vectors if rows is None else [vectors[enrollment] for enrollment in rows]

    def fit_backend(self, config: BackendConfig) -> Backend:
        """Fit a back end on `train`, or get it from the cache. Its notes report any setting that was reduced."""
        return self.fitter.fit(config)

    def iterate_fold_backends(self, config: BackendConfig) -> Iterator[tuple[Backend, np.ndarray]]:
        """Yield each fold's back end, and a mask of the rows of `eval` that it scores."""
        for index, fold in enumerate(self._folds):
            yield fold.fitter.fit(config), self._fold_indices == index

    def limit_dimension(self, config: BackendConfig) -> BackendConfig:
        """Reduce the dimension to what the training data of every fold allows. Only the projection is fitted."""
        if "dimension" not in get_methods(config)[0].fields:
            return config
        matrices = (fold.fitter.fit_projection(config).matrix for fold in self._folds)
        limits = [matrix.shape[1] for matrix in matrices if matrix is not None]
        return replace(config, dimension=min([config.dimension, *limits]))

    def format_label(self, config: BackendConfig) -> str:
        """Format the system's name, with the dimension that the data allowed."""
        return format_backend_label(self.limit_dimension(config))

    def _select_entries(self, side: _Side) -> np.ndarray:
        """Return a mask of the rows of `enrollment_labels`, or of `eval`, that are in `side`."""
        labels = self.enrollment_labels if side.is_grouped else self._conditions.labels
        mask = select_rows_by_label(labels, self._conditions.column, side.value)
        return mask & (self._fold_indices == side.fold_index) if self.fold_count > 1 else mask

    def _gather_vectors(self, side: _Side) -> np.ndarray | list[np.ndarray]:
        mask = self._select_entries(side)
        vectors = self.eval.vectors
        if side.is_grouped:
            return list(compress(self.group_enrollments(vectors), mask))
        return vectors[mask].astype(np.result_type(vectors, np.float32), copy=False)  # float16 arithmetic is slow

    def _prepare_side(self, config: BackendConfig, side: _Side) -> PreparedTrialSide:
        """Tables show a system with and without normalisation, so the two share their transformed vectors."""

        def prepare_vectors() -> PreparedTrialSide:
            backend = self._folds[side.fold_index].fitter.fit(config)
            if config.score_norm == "none":
                return backend.prepare(self._cache.get_or_compute(side, partial(self._gather_vectors, side)))
            embeddings = self._prepare_side(_remove_score_norm(config), side).embeddings
            return PreparedTrialSide(embeddings, backend.score_cohort(embeddings))

        return self._cache.get_or_compute(("side", config, side), prepare_vectors)

    def _iterate_fold_trials(self, trials: Trials) -> Iterator[tuple[int, np.ndarray | slice]]:
        """Yield the index of each fold that has some of the trials, and the selection of those."""
        if self.fold_count == 1:
            yield 0, slice(None)
            return
        trial_folds = self._fold_indices[trials.test_indices]
        for fold_index in np.unique(trial_folds).tolist():
            yield fold_index, trial_folds == fold_index

    def _split_trials(self, condition: Condition) -> list[_FoldTrials]:
        trials = self._trials[condition]
        enrollment_value, test_value = self._conditions.get_side_values(condition)
        parts = []
        for fold_index, selection in self._iterate_fold_trials(trials):
            enrollment_side = _Side(fold_index, enrollment_value, self._conditions.enrollment_rows is not None)
            test_side = _Side(fold_index, test_value, is_grouped=False)
            enrollment_indices = (np.cumsum(self._select_entries(enrollment_side)) - 1)[
                trials.enroll_indices[selection]
            ]
            test_indices = (np.cumsum(self._select_entries(test_side)) - 1)[trials.test_indices[selection]]
            parts.append(_FoldTrials(selection, enrollment_side, test_side, enrollment_indices, test_indices))
        return parts

    def _score_trials(self, config: BackendConfig, condition: Condition) -> np.ndarray:
        scores = np.empty(len(self._trials[condition].is_target))
        for part in self._cache.get_or_compute(("folds", condition), partial(self._split_trials, condition)):
            enrollments = self._prepare_side(config, part.enrollment_side)
            tests = self._prepare_side(config, part.test_side)
            indices = (part.enrollment_indices, part.test_indices)
            if config.score_norm == "none":
                backend = self._folds[part.test_side.fold_index].fitter.fit(config)
                scores[part.selection] = backend.pairs(enrollments, tests, *indices)
            else:
                raw_scores = self._get_scores(_remove_score_norm(config), condition)[part.selection]
                scores[part.selection] = normalize_trial_scores(
                    raw_scores, enrollments.cohort_statistics, tests.cohort_statistics, *indices
                )
        scores.flags.writeable = False
        return scores

    def _get_scores(self, config: BackendConfig, condition: Condition) -> np.ndarray:
        config = canonicalize_config(config)
        return self._cache.get_or_compute(("scores", config, condition), partial(self._score_trials, config, condition))

    def has_cached_scores(self, config: BackendConfig, condition: str) -> bool:
        """Return whether `scores` would return at once."""
        return ("scores", canonicalize_config(config), self._parse_condition(condition)) in self._cache

    def scores(self, config: BackendConfig, condition: str) -> np.ndarray:
        """Score a condition's trials.

        Parameters
        ----------
        config : BackendConfig
            The back end, which is trained on `train`, or once for each fold.
        condition : str
            One of `conditions`, or "A:B" with two of `condition_values`.

        Returns
        -------
        ndarray of shape (n_trials,)
            Uncalibrated scores, in the order of `get_trials(condition)`. The array is cached, so it is read-only.
        """
        return self._get_scores(config, self._parse_condition(condition))

    def compute_roc(self, config: BackendConfig, condition: str) -> Roc:
        """Compute the ROC of `scores`, which gives the EER, the minDCF and the DET curve."""
        return Roc(self.scores(config, condition), self.get_trials(condition).is_target)

    def build_fold_factories(self, fold_index: int = 0) -> list[Callable[[], "Study"]]:
        """Build a factory for each validation study, which tests some of the training speakers on the others.

        Its enrolments have the median size of this study's.
        """
        train = self._folds[fold_index].train
        by = "" if self.has_trial_list else self.by
        enrollment_rows = self._conditions.enrollment_rows
        enrollment_size = int(np.median(list(map(len, enrollment_rows)))) if enrollment_rows else 1

        def build_validation_study(is_held_out: np.ndarray) -> Study:
            vectors = VectorSet(train.vectors, train.labels.assign(split=np.where(is_held_out, "eval", "train")))
            try:
                return Study(vectors, MAX_FOLD_TRIALS, by=by, enrollment_size=enrollment_size)
            except InputError as error:
                raise InputError(f"Held-out training speakers cannot stand in for test speakers. {error}") from None

        masks = split_held_out_folds(train.labels, MIN_SPEAKERS_PER_FOLD)
        return [partial(build_validation_study, mask) for mask in masks]

    def get_validation_condition(self, condition: str) -> str:
        """Get the condition of a validation study that stands for `condition`. A given list's have no counterpart."""
        return POOLED_CONDITION if self.has_trial_list else condition

    def _fit_calibration(self, config: BackendConfig, fold_index: int, condition: str) -> LinearCalibration:
        held_out = self._calibration_studies.get_or_compute(
            fold_index, lambda: self.build_fold_factories(fold_index)[0]()
        )
        if not held_out.has_trials(condition):
            raise InputError(f"The training speakers give no {condition} trials to calibrate on.")
        calibration = fit_linear_calibration(
            held_out.scores(config, condition), held_out.get_trials(condition).is_target
        )
        if calibration.slope <= 0:
            raise InputError("The scores do no better than chance on held-out training speakers.")
        return calibration

    def compute_llrs(self, config: BackendConfig, condition: str) -> np.ndarray:
        """Convert `scores` to log likelihood ratios, by a linear calibration that does not depend on their speakers.

        It is fitted to this condition's scores from a second back end of the same settings, on training speakers
        that were held out of that back end. Each fold has its own.
        """
        scores = self.scores(config, condition)
        llrs = np.empty(len(scores))
        for fold_index, selection in self._iterate_fold_trials(self.get_trials(condition)):
            arguments = (canonicalize_config(config), fold_index, self.get_validation_condition(condition))
            calibration = self._cache.get_or_compute(
                ("calibration", *arguments), partial(self._fit_calibration, *arguments)
            )
            llrs[selection] = calibration.compute_llrs(scores[selection])
        return llrs

    def build_trial_table(self, condition: str, scores: np.ndarray | None = None) -> pd.DataFrame:
        """Build a table of the condition's trials: the ids `enrol` and `test`, `score` if given, and `target`."""
        trials = self.get_trials(condition)
        columns = {
            "enrol": pd.Categorical.from_codes(trials.enroll_indices, self.enrollment_labels["id"]),
            "test": pd.Categorical.from_codes(trials.test_indices, self.eval.labels["id"]),
        }
        if scores is not None:
            columns["score"] = scores
        columns["target"] = trials.is_target
        return pd.DataFrame(columns)
