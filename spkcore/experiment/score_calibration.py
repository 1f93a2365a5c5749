"""Calibration and fusion of score files: fitting on a development key, and applying the result to new files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import asdict

from spkcore.calibration.fusion import ScoreFusion
from spkcore.io.score_files import name_score_files
from spkcore.io.trial_matching import align_scores
from spkcore.io.trials import ID_COLUMNS, read_scores
from spkcore.metrics.costs import SRE08, Costs
from spkcore.metrics.detection import compute_metrics
from spkcore.utils.notices import Notice


class CalibratedScores(NamedTuple):
    """The arguments of `write_scores`, and the input files' names in the order of the fusion's weights."""

    trials: pd.DataFrame
    llrs: np.ndarray
    names: list[str]


def evaluate_fusion(
    fusion: ScoreFusion, scores: Mapping[str, np.ndarray], is_target: np.ndarray, costs: Costs = SRE08
) -> pd.DataFrame:
    """Tabulate the weight and the metrics of each system's own scores, and in the last row those of the fusion."""
    systems = [(name, weight, scores[name]) for name, weight in zip(fusion.names, fusion.weights, strict=True)]
    systems.append(("fused" if len(systems) > 1 else "calibrated", np.nan, fusion.compute_llrs(scores)))
    return pd.DataFrame(
        {"system": name, "weight": weight, **asdict(compute_metrics(values, is_target, costs))}
        for name, weight, values in systems
    )


def check_fusion(table: pd.DataFrame) -> list[Notice]:
    """Return the notes that qualify `evaluate_fusion`'s table of the development trials."""
    text = "These figures are from the trials of the fit, so they are optimistic: evaluate on other speakers."
    notes = [Notice("evaluated_on_development_trials", text)]
    if table["eer"].iloc[-1] == 0:
        text = "The development trials have no errors, so they cannot determine the scale of the ratios: add more."
        notes.append(Notice("development_trials_separable", text))
    for name in table["system"][table["eer"] > 0.5]:
        text = (
            f"In {name}, target trials score lower than non-target trials: it holds distances, or the key is inverted."
        )
        notes.append(Notice("scores_inverted", text))
    return notes


def apply_score_fusion(fusion: ScoreFusion, score_paths: Iterable[str | Path]) -> CalibratedScores:
    """Compute the log likelihood ratios of the first file's trials. The other files must score the same trials."""
    paths = name_score_files(score_paths)
    names = fusion.match_names(list(paths))
    (first_name, trials), *other_tables = [(name, read_scores(path)) for name, path in paths.items()]
    scores = {first_name: trials["score"].to_numpy()}
    for name, table in other_tables:
        scores[name] = align_scores(table, trials["enrol"], trials["test"], name)
        if len(table) > len(trials):  # This raises InputError unless the further lines are repeats.
            align_scores(trials, table["enrol"], table["test"], first_name)
    return CalibratedScores(trials[list(ID_COLUMNS)], fusion.compute_llrs(scores), names)
