"""Rebuild data/identification/, the stored results of the Fishervoice paper's experiment.

python data/rebuild_identification.py NAME CORPUS      NAME is digits, digits-rooms or librispeech
"""

import sys
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from msgspec.structs import replace

from spkcore.audio.utterance import SAMPLE_RATE
from spkcore.augmentation.channels import simulate_room
from spkcore.corpus.read import read_recordings
from spkcore.corpus.recordings import load_recording
from spkcore.experiment.identification import identify_corpus
from spkcore.experiment.identification_result import get_stored_result_path
from spkcore.types.corpus import Corpus

STRINGS_PER_TAKE = 2
TITLES_AND_DESCRIPTIONS = {
    "digits": (
        "Digits",
        "Fixed text, as in the paper: four takes of two ten-digit strings from AudioMNIST (Becker and others, 2018). "
        "The last take is the test. All four come from one sitting and one microphone, so it is easier than the "
        "paper's four sessions.",
    ),
    "digits-rooms": (
        "Digits in simulated rooms",
        "The same recordings, with a simulated room, microphone and noise for each take, so that the methods can "
        "differ. The simulation was fixed before any accuracy was seen.",
    ),
    "librispeech": (
        "LibriSpeech",
        "Free text: audiobook sentences (Panayotov, Chen, Povey and Khudanpur, 2015). Each reader's last chapter is "
        "the test. Score vectors depend on which sounds were spoken, and Fishervoice was not made for this case. "
        "At M = 2048 the held-out enrolment keeps the paper's relevance, so Eigenvoice leads an untuned GMM-UBM there.",
    ),
}


def simulate_takes(corpus: Corpus, output_directory: Path) -> Corpus:
    """Pass each take through its own `room` channel, and label it as a session."""
    takes = (corpus.labels.groupby("speaker").cumcount() // STRINGS_PER_TAKE).astype("str")
    labels = corpus.labels.assign(session=takes)
    paths = [str(output_directory / f"{recording_id}.wav") for recording_id in labels["id"]]
    for row, path in zip(labels.itertuples(), paths, strict=True):
        rng = np.random.default_rng(zlib.crc32(f"{row.speaker} {row.session}".encode()))
        soundfile.write(path, simulate_room(load_recording(row, SAMPLE_RATE).samples, rng), SAMPLE_RATE)
    return replace(corpus, labels=labels.assign(path=paths))


def rebuild_identification(name: str, corpus_path: str) -> None:
    title, description = TITLES_AND_DESCRIPTIONS[name]
    corpus = read_recordings(corpus_path)
    if name != "librispeech":
        corpus = replace(corpus, labels=corpus.labels.query("corpus == 'digits'").reset_index(drop=True))
    with TemporaryDirectory() as directory:
        if name == "digits-rooms":
            corpus = simulate_takes(corpus, Path(directory))
        result = identify_corpus(corpus)
    notes = tuple(note for note in result.notes if directory not in note)  # another note lists those recordings by id
    replace(result, corpus=title, description=description, notes=notes).save_json(get_stored_result_path(name))


if __name__ == "__main__":
    rebuild_identification(*sys.argv[1:])
