"""A random projection of a model's training vectors, from which a comparison finds the speakers that it has seen."""

from typing import TYPE_CHECKING, Self

import numpy as np
from msgspec import field
from msgspec.structs import replace

from spkcore.storage.record import FrozenRecord
from spkcore.utils.linalg import apply_affine_map, normalize_length

if TYPE_CHECKING:  # every model holds a sketch, and loading one must not import pandas
    import pandas as pd

    from spkcore.types.vector_set import VectorSet

MAX_SKETCH_DIMENSION = 32
SAMPLES_PER_SPEAKER = 3
MAX_SCALE_ROWS = 2000
# Speakers with equal names are other people only if the cosines of their mean vectors are those of unrelated people.
MIN_COMPARED_VALUES = 128  # speakers times dimensions; the mean cosine of unrelated people then deviates by 0.09
MAX_UNRELATED_MEAN_COSINE = 0.2
MAX_UNRELATED_COSINE = 0.75


def _compute_speaker_directions(sketches: np.ndarray, speakers: "pd.Series") -> "pd.DataFrame":
    """Return each speaker's mean as a unit vector, after centering the set. The index is the speaker."""
    import pandas as pd

    means = pd.DataFrame(sketches - sketches.mean(axis=0)).groupby(speakers.to_numpy(), sort=False).mean()
    return pd.DataFrame(normalize_length(means.to_numpy(), 1), index=means.index)


class TrainingSketch(FrozenRecord, frozen=True, eq=False):
    """Each training speaker's direction and first vectors, after the projection ``(x - mean) @ matrix``."""

    mean: np.ndarray = field(name="mean")
    matrix: np.ndarray = field(name="matrix")
    speakers: tuple[str, ...] = field(name="speakers")
    directions: np.ndarray = field(name="directions")  # one row for each of `speakers`
    samples: np.ndarray = field(name="samples")
    sample_speakers: np.ndarray = field(name="sample_speakers")  # indices into `speakers`

    @classmethod
    def from_vectors(cls, vectors: np.ndarray, speakers: "pd.Series", row_mask: np.ndarray) -> Self:
        """Sketch the rows of `row_mask`. `vectors` are those of the model's first front end."""
        rows = np.flatnonzero(row_mask)
        sample = vectors[rows[:: len(rows) // MAX_SCALE_ROWS + 1]].astype(float)
        scales = sample.std(axis=0)
        basis, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(len(scales), MAX_SKETCH_DIMENSION)))
        matrix = (basis / np.where(scales > 0, scales, np.inf)[:, None]).astype(np.float32)
        no_rows = np.empty((0, matrix.shape[1]), np.float16)
        empty_sketch = cls(sample.mean(axis=0), matrix, (), no_rows, no_rows, np.empty(0, np.int32))
        return empty_sketch.add_vectors(vectors, speakers, row_mask)

    def _project_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return apply_affine_map(vectors[:, : len(self.mean)], self.mean, self.matrix)

    def add_vectors(self, vectors: np.ndarray, speakers: "pd.Series", row_mask: np.ndarray) -> Self:
        """Return a sketch that also has the rows of `row_mask`. Columns after the first front end's are ignored."""
        sketches = self._project_vectors(vectors)[row_mask]
        speakers = speakers[row_mask]
        directions = _compute_speaker_directions(sketches, speakers)
        is_sampled = (speakers.groupby(speakers).cumcount() < SAMPLES_PER_SPEAKER).to_numpy()
        sample_speakers = len(self.speakers) + directions.index.get_indexer(speakers[is_sampled])
        return replace(
            self,
            speakers=(*self.speakers, *directions.index),
            directions=np.concatenate([self.directions, directions.to_numpy()], dtype=np.float16),
            samples=np.concatenate([self.samples, sketches[is_sampled]], dtype=np.float16),
            sample_speakers=np.concatenate([self.sample_speakers, sample_speakers], dtype=np.int32),
        )

    def find_tested_speakers(self, test_set: "VectorSet") -> list[str]:
        """List the training speakers who are in `test_set`: by a copy of a vector, or else by a plausible name."""
        from spkcore.corpus.copies import CopyIndex

        sketches = self._project_vectors(test_set.vectors)
        is_copy = CopyIndex(replace(test_set, vectors=sketches)).find_copies(self.samples.astype(float))
        is_tested = np.isin(np.arange(len(self.speakers)), self.sample_speakers[is_copy])

        test_directions = _compute_speaker_directions(sketches, test_set.labels["speaker"])
        test_rows = test_directions.index.get_indexer(list(self.speakers))
        has_test_name = test_rows >= 0
        products = self.directions[has_test_name] * test_directions.to_numpy()[test_rows[has_test_name]]
        cosines = products.sum(axis=1)
        are_unrelated = (
            products.size >= MIN_COMPARED_VALUES
            and cosines.mean() < MAX_UNRELATED_MEAN_COSINE
            and cosines.max() < MAX_UNRELATED_COSINE
        )
        if not are_unrelated:
            is_tested |= has_test_name
        return sorted({self.speakers[index] for index in np.flatnonzero(is_tested)})
