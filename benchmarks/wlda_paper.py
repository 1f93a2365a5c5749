"""Run the `wlda-paper` recipe at its own sizes on pooled corpora, and print the paper's tables with paired intervals.

python benchmarks/wlda_paper.py CORPUS [CORPUS ...] [--vectors FILE]

Each corpus needs a train and an eval split. Recordings without a sex label are left out, since each sex has its own
front end and back end. With --vectors, the i-vectors are read from FILE if it exists, and otherwise written to it.
"""

import argparse
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from spkcore.cli.output import format_dataframe, show_progress
from spkcore.config import BackendConfig
from spkcore.corpus.read import read_recordings
from spkcore.corpus.trials import build_trials
from spkcore.experiment import wlda_paper
from spkcore.experiment.compare import compare
from spkcore.experiment.external_scores import ExternalScores
from spkcore.experiment.results import Comparison
from spkcore.experiment.study import Study
from spkcore.experiment.trial_list import TrialList
from spkcore.frontend.speech_data import SpeechData
from spkcore.frontend.speech_report import RECORDING_SKIPPED
from spkcore.storage.archive import load_record, save_record
from spkcore.system.backend_fit import BackendFitter
from spkcore.system.recipes import RECIPES, Recipe
from spkcore.types.corpus import Corpus
from spkcore.types.labels import encode_labels
from spkcore.types.vector_set import VectorSet
from spkcore.utils.progress import ProgressCallback

SEXES = ("m", "f")


def read_pooled_labels(paths: Sequence[str]) -> pd.DataFrame:
    """Join the corpora's label tables. One without the column `corpus` gets its own name there."""
    corpora = map(read_recordings, paths)
    tables = [corpus.labels.assign(corpus=corpus.labels.get("corpus", corpus.name)) for corpus in corpora]
    return pd.concat(tables, join="inner")


def extract_ivectors(labels: pd.DataFrame, recipe: Recipe, progress: ProgressCallback) -> VectorSet:
    """Train each sex's front end, and embed that sex's recordings and their telephone copies with it."""
    vector_sets = []
    for sex in SEXES:
        config = recipe.frontends[f"ivector-{sex}"]
        corpus = Corpus(name=sex, labels=labels[labels["sex"] == sex].reset_index(drop=True))
        data = SpeechData(corpus, recipe.augmentation, [config.fbank_config], recipe.seed, progress)
        result = config.train_frontend(data)
        vector_sets.append(VectorSet(result.embeddings, data.labels, notes=(*data.notes, *result.notes)))
    rank = max(vector_set.vectors.shape[1] for vector_set in vector_sets)  # a small corpus reduces each sex's rank
    return VectorSet(
        np.concatenate([np.pad(part.vectors, [(0, 0), (0, rank - part.vectors.shape[1])]) for part in vector_sets]),
        pd.concat([part.labels for part in vector_sets], ignore_index=True),
        notes=tuple(note for part in vector_sets for note in part.notes if note.code != RECORDING_SKIPPED),
    )


def build_trial_list(test_labels: pd.DataFrame) -> TrialList:
    """List the trials of the paper's conditions. None pairs two corpora, whose channels would give the answer away."""
    corpus_indices = encode_labels(test_labels["corpus"])
    keys = []
    for condition in wlda_paper.PAPER_CONDITIONS:
        trials = build_trials(test_labels, *condition.split("-"), fold_indices=corpus_indices)
        enrollment_ids, test_ids = (
            pd.Categorical.from_codes(indices, test_labels["id"])
            for indices in (trials.enroll_indices, trials.test_indices)
        )
        keys.append(pd.DataFrame({"enrol": enrollment_ids, "test": test_ids, "target": trials.is_target}))
    return TrialList(pd.concat(keys), notes=trials.notes)


def score_by_sex(
    fitters: Mapping[str, BackendFitter], config: BackendConfig, study: Study, condition: str
) -> np.ndarray:
    """Score each trial, whose two sides have one sex, with that sex's back end."""
    trials = study.get_trials(condition)
    trial_sexes = study.eval.labels["sex"].to_numpy()[trials.enroll_indices]
    vectors = study.eval.vectors
    scores = np.empty(len(trial_sexes))
    for sex, fitter in fitters.items():
        is_sex = trial_sexes == sex
        indices = (trials.enroll_indices[is_sex], trials.test_indices[is_sex])
        scores[is_sex] = fitter.fit(config).pairs(vectors, vectors, *indices)
    return scores


def compare_paper_systems(
    train: VectorSet, test: VectorSet, fitters: Mapping[str, BackendFitter], progress: ProgressCallback
) -> Comparison:
    """Compare the paper's systems in its four conditions, on the trials of both sexes in `test`."""
    study = Study(train, test=test, trial_list=build_trial_list(test.labels), by="channel")
    systems = [
        ExternalScores(system.name, partial(score_by_sex, fitters, system.config), is_calibrated=False)
        for system in wlda_paper.build_paper_systems()
    ]
    conditions = wlda_paper.PAPER_CONDITIONS
    return compare({"": study}, [], conditions=conditions, calibrate=False, external_scores=systems, progress=progress)


def print_paper_tables(vector_set: VectorSet, progress: ProgressCallback) -> None:
    """Print the tables of all test speakers, and then those of each corpus's."""
    train, test = map(vector_set.select_split, ("train", "eval"))
    fitters = {sex: BackendFitter(train.select_rows(train.labels["sex"] == sex)) for sex in SEXES}
    test_sets = {"All corpora": test}
    test_sets |= {name: test.select_rows(rows) for name, rows in test.labels.groupby("corpus").indices.items()}
    for name, test_set in test_sets.items():
        comparison = compare_paper_systems(train, test_set, fitters, progress)
        for title, table in wlda_paper.build_paper_tables(comparison).items():
            print(f"{name}: {title}\n{format_dataframe(table)}\n")
        print(*wlda_paper.format_paper_findings(comparison), *comparison.notes, "", sep="\n", flush=True)
    backend_notes = (
        note.with_prefix(f"{sex}: ")
        for sex, fitter in fitters.items()
        for config in wlda_paper.PAPER_CONFIGS.values()
        for note in fitter.fit(config).notes
    )
    print(*dict.fromkeys(backend_notes), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--vectors", type=Path)
    arguments = parser.parse_args()
    with show_progress() as progress:
        if arguments.vectors and arguments.vectors.exists():
            vector_set = load_record(arguments.vectors, VectorSet)
        else:
            vector_set = extract_ivectors(read_pooled_labels(arguments.corpora), RECIPES["wlda-paper"], progress)
            if arguments.vectors:
                save_record(arguments.vectors, vector_set)
        print_paper_tables(vector_set, progress)


if __name__ == "__main__":
    main()
