"""Error analysis of one system: by trial, by speaker and by kind of recording."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from spkcore.config import BackendConfig
from spkcore.corpus.splits import split_for_identification
from spkcore.experiment.closed_set import ClosedSetResult, identify_test_vectors
from spkcore.experiment.conditions import convert_to_text, find_column
from spkcore.experiment.study import Study
from spkcore.metrics.costs import SRE08, Costs
from spkcore.metrics.detection import Roc
from spkcore.utils.errors import InputError

MAX_GROUPS = 100


def worst_trials(study: Study, condition: str, scores: np.ndarray, count: int = 10) -> pd.DataFrame:
    """List the lowest-scoring target trials and the highest-scoring non-target trials.

    Parameters
    ----------
    study : Study
    condition : str
        One of `study.conditions`.
    scores : ndarray of shape (n_trials,)
        The condition's scores, as `study.scores` returns them.
    count : int
        The number of trials of each kind.

    Returns
    -------
    DataFrame
        With the columns `trial`, `score`, `enrol`, `enrol_speaker`, `test` and `test_speaker`.
    """
    trials = study.get_trials(condition)
    labels = study.eval.labels
    score_series = pd.Series(scores)
    worst_targets = score_series[trials.is_target].nsmallest(count).index
    worst_nontargets = score_series[~trials.is_target].nlargest(count).index
    selected = np.r_[worst_targets, worst_nontargets]
    enrollment_rows = trials.enroll_indices[selected]
    test_rows = trials.test_indices[selected]
    return pd.DataFrame(
        {
            "trial": np.where(trials.is_target[selected], "same speaker", "different speakers"),
            "score": scores[selected],
            "enrol": study.enrollment_labels["id"].array[enrollment_rows],
            "enrol_speaker": study.enrollment_labels["speaker"].array[enrollment_rows],
            "test": labels["id"].array[test_rows],
            "test_speaker": labels["speaker"].array[test_rows],
        }
    )


def build_zoo_table(study: Study, condition: str, scores: np.ndarray) -> pd.DataFrame:
    """Tabulate each speaker's mean target score and mean impostor score, over both sides of a trial.

    `animal` is the class in Yager and Dunstone's biometric menagerie, from the outer quartiles of both means: doves
    match only themselves, chameleons match everyone, phantoms match no one, and worms match others better.
    """
    trials = study.get_trials(condition)
    speakers, speaker_names = pd.factorize(study.eval.labels["speaker"])
    enrollment_speakers = speaker_names.get_indexer(study.enrollment_labels["speaker"])

    def average_by_speaker(trial_mask: np.ndarray) -> pd.Series:
        sides = np.r_[enrollment_speakers[trials.enroll_indices[trial_mask]], speakers[trials.test_indices[trial_mask]]]
        return pd.Series(np.tile(scores[trial_mask], 2)).groupby(sides).mean()

    table = pd.DataFrame(
        {"target_score": average_by_speaker(trials.is_target), "impostor_score": average_by_speaker(~trials.is_target)}
    ).dropna()
    is_high = table > table.quantile(0.75)
    is_low = table < table.quantile(0.25)
    animal_masks = {
        "dove": is_high["target_score"] & is_low["impostor_score"],
        "chameleon": is_high["target_score"] & is_high["impostor_score"],
        "phantom": is_low["target_score"] & is_low["impostor_score"],
        "worm": is_low["target_score"] & is_high["impostor_score"],
    }
    table.insert(0, "speaker", speaker_names[table.index])
    table["animal"] = np.select(list(animal_masks.values()), list(animal_masks), "typical")
    return table.reset_index(drop=True)


def _iterate_label_groups(study: Study, condition: str, by: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a mask of the trials of each pair of values, most frequent first. Only a given list's pairs are ordered."""
    trials = study.get_trials(condition)
    column = find_column(by, study.label_columns)
    sides = pd.concat([study.enrollment_labels[column], study.eval.labels[column]])
    codes, values = pd.factorize(convert_to_text(sides).replace("", "unknown"))
    side_codes = np.array([codes[trials.enroll_indices], codes[len(study.enrollment_labels) + trials.test_indices]])
    if not study.has_trial_list:
        side_codes.sort(axis=0)
    pair_codes = side_codes[0] * len(values) + side_codes[1]
    for pair_code in pd.Series(pair_codes[trials.is_target]).value_counts().index[:MAX_GROUPS]:
        first, second = values[list(divmod(pair_code, len(values)))]
        yield (first if first == second else f"{first}:{second}"), pair_codes == pair_code


def _build_default_groups(study: Study, condition: str) -> dict[str, np.ndarray]:
    """Build a mask of the trials of each sex, and of each tercile of the shorter side's duration."""
    trials = study.get_trials(condition)

    def get_sides(column: str) -> np.ndarray:
        enrollment_values = study.enrollment_labels[column].to_numpy()[trials.enroll_indices]
        return np.array([enrollment_values, study.eval.labels[column].to_numpy()[trials.test_indices]])

    sexes = get_sides("sex")
    masks = {name: (sexes == sex).all(axis=0) for sex, name in (("f", "female"), ("m", "male"))}
    durations = get_sides("seconds").astype(float).min(axis=0)
    known_durations = durations[np.isfinite(durations)]
    if known_durations.size:
        lower, upper = np.quantile(known_durations, [1 / 3, 2 / 3]).round(1)
        masks[f"under {lower:g} s"] = durations < lower
        masks[f"{lower:g} to {upper:g} s"] = (durations >= lower) & (durations < upper)
        masks[f"{upper:g} s and over"] = durations >= upper
    return masks


def breakdown(study: Study, condition: str, scores: np.ndarray, costs: Costs = SRE08, by: str = "") -> pd.DataFrame:
    """Compute the metrics of each group of trials.

    Parameters
    ----------
    study : Study
    condition : str
        One of `study.conditions`.
    scores : ndarray of shape (n_trials,)
        The condition's scores, as `study.scores` returns them.
    costs : Costs
        The detection costs of `min_dcf`.
    by : str, optional
        One of `study.label_columns`. A group is a value, or "A:B" where the two sides differ. By default the groups
        are the sexes and the terciles of the shorter side's duration, where those are known.

    Returns
    -------
    DataFrame
        With the columns `group`, `targets`, `nontargets`, `eer`, `min_dcf`, `miss` and `false_alarm`. The last two
        are at one threshold for all groups, that of the overall EER, as in a deployed system.
    """
    is_target = study.get_trials(condition).is_target
    threshold = Roc(scores, is_target).eer_threshold
    rows = []
    groups = _iterate_label_groups(study, condition, by) if by else _build_default_groups(study, condition).items()
    for group, trial_mask in chain([("all", np.ones(len(is_target), bool))], groups):
        if 0 < is_target[trial_mask].sum() < trial_mask.sum():
            roc = Roc(scores[trial_mask], is_target[trial_mask])
            miss, false_alarm = roc.compute_error_rates(threshold)
            rows.append(
                {
                    "group": group,
                    "targets": len(roc.target_scores),
                    "nontargets": len(roc.nontarget_scores),
                    "eer": roc.eer,
                    "min_dcf": roc.compute_min_dcf(costs),
                    "miss": float(miss),
                    "false_alarm": float(false_alarm),
                }
            )
    return pd.DataFrame(rows)


def _select_identification_rows(study: Study, condition: str) -> tuple[np.ndarray, np.ndarray]:
    """Select masks of the rows of `eval` that enrol and that are identified, from the two sides of the condition.

    Sides that share a speaker's source or session are divided by `split_for_identification`.
    """
    labels = study.eval.labels
    trials = study.get_trials(condition)
    enrollment_rows = study.get_enrollment_rows(np.unique(trials.enroll_indices))
    is_enrollment = np.bincount(enrollment_rows, minlength=len(labels)) > 0
    is_test = np.bincount(trials.test_indices, minlength=len(labels)) > 0
    units = labels["speaker"] + "\n" + labels["session"].mask(labels["session"] == "", "\n" + labels["source"])
    if units[is_test].isin(units[is_enrollment]).any():
        rows = np.flatnonzero(is_enrollment | is_test)
        split = split_for_identification(labels.iloc[rows])
        is_enrollment[rows] &= split.enroll_mask
        is_test[rows] &= split.test_mask
    return is_enrollment, is_test & labels["speaker"].isin(labels["speaker"][is_enrollment]).to_numpy()


def compute_confusions(study: Study, config: BackendConfig, condition: str) -> ClosedSetResult:
    """Run closed-set identification in one condition, among speakers on whom the back end was not trained."""
    is_enrollment, is_test = _select_identification_rows(study, condition)
    if not is_test.any():
        raise InputError(f"No speaker has separate recordings to enrol and to identify in {condition}.")
    hits = []
    tables = []
    for backend, in_fold in study.iterate_fold_backends(config):
        if (is_test & in_fold).any():
            sides = (study.eval.select_rows(mask & in_fold) for mask in (is_enrollment, is_test))
            result = identify_test_vectors(backend, *sides)
            hits.append(result.hits)
            tables.append(result.confusions)
    confusions = pd.concat(tables).sort_values("tests", ascending=False, kind="stable", ignore_index=True)
    return ClosedSetResult(np.concatenate(hits), confusions)
