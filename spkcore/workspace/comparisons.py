"""Saved comparisons."""

from spkcore.experiment.results import Comparison
from spkcore.storage.archive import load_record, save_record
from spkcore.workspace.repository import EmptyMetadata, Entry, Repository

COMPARISON_FILE = "comparison.spk"


class ComparisonRepository(Repository[EmptyMetadata]):
    metadata_type = EmptyMetadata

    def save_comparison(self, name: str, comparison: Comparison) -> Entry[EmptyMetadata]:
        with self.create_entry(name) as entry:
            save_record(entry.directory / COMPARISON_FILE, comparison)
        return entry

    def load_comparison(self, entry: Entry) -> Comparison:
        return load_record(entry.directory / COMPARISON_FILE, Comparison)
