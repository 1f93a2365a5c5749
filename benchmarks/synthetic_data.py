"""Seeded synthetic vectors and keys of any size, for the benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet

BLOCK_ROWS = 10_000


def add_speaker_means(vectors: np.ndarray, speaker_means: np.ndarray, speaker_indices: np.ndarray) -> None:
    """Add each row's speaker mean in place. Working in blocks avoids a second full-size array."""
    for start in range(0, len(vectors), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        vectors[rows] += speaker_means[speaker_indices[rows]]


def generate_vectors(row_count: int, speaker_count: int, dimension: int, seed: int = 0) -> VectorSet:
    """Generate vectors in two channels, with heavy-tailed noise and an unequal number per speaker."""
    rng = np.random.default_rng(seed)
    speaker_indices = rng.choice(speaker_count, row_count, p=rng.dirichlet(np.full(speaker_count, 4.0)))
    speaker_means = rng.standard_normal((speaker_count, dimension)) * np.linspace(1, 0.1, dimension)
    vectors = rng.standard_normal((row_count, dimension), np.float32)
    vectors *= np.sqrt(10 / rng.chisquare(10, (row_count, 1)))
    add_speaker_means(vectors, speaker_means.astype(np.float32), speaker_indices)
    speakers = "id" + pd.Series(speaker_indices).astype("str")
    sessions = pd.Series(rng.integers(20, size=row_count)).astype("str")
    ids = speakers + "/" + sessions + "/" + pd.Series(range(row_count)).astype("str") + ".wav"
    channels = rng.choice(["mic", "tel"], row_count)
    labels = build_label_table({"id": ids, "speaker": speakers, "session": sessions, "channel": channels})
    return VectorSet(vectors, labels)


def generate_key(labels: pd.DataFrame, trial_count: int) -> pd.DataFrame:
    """Draw distinct trials between the rows of `labels`, about half of them targets, sorted by enrolment."""
    rng = np.random.default_rng(0)
    labels = labels.sort_values("speaker")
    speakers, _ = pd.factorize(labels["speaker"])
    enroll_rows = rng.integers(len(labels), size=2 * trial_count)
    offsets = rng.integers(1, rng.choice([20, len(labels)], len(enroll_rows)))  # A near row shares the speaker.
    pairs = pd.unique(enroll_rows * len(labels) + (enroll_rows + offsets) % len(labels))
    enroll_rows, test_rows = np.divmod(np.sort(pairs[:trial_count]), len(labels))
    return pd.DataFrame(
        {
            "enrol": pd.Categorical.from_codes(enroll_rows, labels["id"]),
            "test": pd.Categorical.from_codes(test_rows, labels["id"]),
            "target": speakers[enroll_rows] == speakers[test_rows],
        }
    )


def write_columns(path: Path, *columns: object) -> None:
    """Write lines of cells that are separated by spaces, as in Kaldi's lists."""
    table = pa.table({str(index): pa.array(column) for index, column in enumerate(columns)})
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none", batch_size=1 << 16)
    pyarrow.csv.write_csv(table, path, options)
