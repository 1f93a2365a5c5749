import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text, bytes or 16 kHz samples under `tmp_path`, and returns the path."""

    def write_content(name, content=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            soundfile.write(path, content, 16000)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture(scope="session")
def format_labels():
    """A function that joins the given label columns of a corpus into one string for each row."""

    def format_rows(corpus, *columns):
        return [" ".join(map(str, row)) for row in corpus.labels[list(columns)].to_numpy()]

    return format_rows
