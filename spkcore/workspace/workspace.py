"""The repositories of one workspace directory."""

from pathlib import Path

from spkcore.workspace.comparisons import ComparisonRepository
from spkcore.workspace.corpora import CorpusRepository
from spkcore.workspace.enrollments import EnrollmentRepository
from spkcore.workspace.jobs import JobRepository
from spkcore.workspace.models import ModelRepository
from spkcore.workspace.trial_lists import TrialListRepository


class Workspace:
    """One user's stored data. `directory` is not created until the first write."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.models = ModelRepository(directory / "models")
        self.jobs = JobRepository(directory / "jobs")
        self.corpora = CorpusRepository(directory / "corpora", self.models, self.jobs)
        self.comparisons = ComparisonRepository(directory / "comparisons")
        self.trial_lists = TrialListRepository(directory / "trial-lists")
        self.enrollments = EnrollmentRepository(directory / "people")
