"""Rebuild data/voices.spk, the vectors of README.md's further corpora, with a front end of the bundled model.

python data/rebuild_voices.py VOICES
"""

import sys

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore import bundle
from spkcore.audio.utterance import QUALITY_COLUMNS
from spkcore.corpus.read import read_recordings
from spkcore.storage.archive import save_record
from spkcore.system.extraction import extract_frontend_vectors
from spkcore.system.model import read_model
from spkcore.types.labels import STANDARD_COLUMNS
from spkcore.types.vector_set import VectorSet

LABEL_COLUMNS = [*STANDARD_COLUMNS, *QUALITY_COLUMNS, "corpus", "text", "style"]
MIN_SPEECH_DURATION = 0.5  # the default of 1 s drops more sentences of some emotions than of others


def rebuild_voices(corpus_path: str) -> None:
    """Embed each value of the `corpus` label in turn, and save float16 vectors without paths or notes."""
    corpus = read_recordings(corpus_path)
    system = read_model()
    vector_sets = []
    for name, labels in corpus.labels.groupby("corpus", sort=False):
        subset = replace(corpus, labels=labels.reset_index(drop=True))
        [vector_set] = extract_frontend_vectors(
            system, subset, [bundle.VOICES_FRONTEND], min_speech_duration=MIN_SPEECH_DURATION
        ).values()
        print(f"{name}: {len(vector_set.labels)} of {len(labels)} recordings", flush=True)
        vector_sets.append(vector_set)
    labels = pd.concat([vector_set.labels[LABEL_COLUMNS] for vector_set in vector_sets], ignore_index=True)
    labels = labels.astype(dict.fromkeys(["seconds", "speech", "clarity"], np.float32))
    vectors = np.concatenate([vector_set.vectors for vector_set in vector_sets], dtype=np.float16)
    save_record(bundle.VOICES_PATH, VectorSet(vectors, labels, vector_sets[0].frontend))


if __name__ == "__main__":
    rebuild_voices(sys.argv[1])
