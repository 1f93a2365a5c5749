"""Stored trial lists. Each holds the files that `spkcore compare TRAIN --test TEST --trials KEY` reads."""

from pathlib import Path
from typing import Any

import pandas as pd
from msgspec.structs import replace

from spkcore.experiment.trial_list import TrialList, read_trial_list
from spkcore.storage.archive import load_record, save_record
from spkcore.types.vector_set import VectorSet
from spkcore.workspace.repository import EmptyMetadata, Entry, Repository

TRAINING_FILE = "train.spk"
TEST_FILE = "test.spk"
KEY_FILE = "key.tsv"
ENROLLMENTS_FILE = "enrolments.tsv"


class TrialListRepository(Repository[EmptyMetadata]):
    metadata_type = EmptyMetadata

    def save_trial_list(
        self, name: str, trial_list: TrialList, test: VectorSet, train: VectorSet | None = None
    ) -> Entry[EmptyMetadata]:
        """Store a trial list, or raise InputError if it gives no study. Without `train`, `test` has both sets."""
        from spkcore.experiment.study import Study  # Importing it would slow every command that opens the workspace.

        Study(train or test, test=test, trial_list=trial_list)
        with self.create_entry(name) as entry:
            save_record(entry.directory / TEST_FILE, replace(test, notes=(*test.notes, *trial_list.notes)))
            if train:
                save_record(entry.directory / TRAINING_FILE, train)
            key = trial_list.key.assign(target=trial_list.key["target"].map({True: "target", False: "nontarget"}))
            key.to_csv(entry.directory / KEY_FILE, sep="\t", index=False)
            if trial_list.enrollments:
                enrollments = pd.Series(trial_list.enrollments, name="segmentid").explode().rename_axis("modelid")
                enrollments.to_csv(entry.directory / ENROLLMENTS_FILE, sep="\t")
        return entry


def _find_file(entry: Entry, file_name: str) -> Path | None:
    path = entry.directory / file_name
    return path if path.exists() else None


def get_training_path(entry: Entry) -> Path:
    """Return the file that has the training vectors."""
    return _find_file(entry, TRAINING_FILE) or entry.directory / TEST_FILE


def get_command_options(entry: Entry) -> dict[str, Any]:
    """Return the options of `spkcore compare` that name the other files."""
    return {
        "test": entry.directory / TEST_FILE,
        "trials": entry.directory / KEY_FILE,
        "enrolments": _find_file(entry, ENROLLMENTS_FILE),
    }


def load_study_options(entry: Entry) -> dict[str, Any]:
    """Load the keyword arguments of the `Study` whose vectors are those of `get_training_path`."""
    trial_list = read_trial_list(entry.directory / KEY_FILE, _find_file(entry, ENROLLMENTS_FILE))
    test = load_record(entry.directory / TEST_FILE, VectorSet) if _find_file(entry, TRAINING_FILE) else None
    return {"test": test, "trial_list": replace(trial_list, name="the key")}
