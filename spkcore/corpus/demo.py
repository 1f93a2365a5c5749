"""A small corpus of synthetic speech, for trying the whole pipeline without any recordings."""

from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.io import wavfile

from spkcore.audio.synthetic import SAMPLE_RATE, SyntheticSpeaker, synthesize_speech
from spkcore.corpus.read import read_recordings
from spkcore.io.csv_export import write_csv
from spkcore.storage.atomic import write_atomically
from spkcore.storage.file_kinds import DEMO_MANIFEST
from spkcore.types.corpus import Corpus
from spkcore.utils.notices import Notice

DEMO_NAME = "Synthetic demo"
SYNTHETIC_VOICES = "synthetic_voices"
SYNTHETIC_VOICES_NOTICE = Notice(
    SYNTHETIC_VOICES,
    "These voices are synthetic: a model trained on them shows the workflow, and is of no use on real speech.",
)
RECORDING_SECONDS = 3
SESSION_COUNT = 3
SESSION_VARIABILITY = 0.25  # relative to the difference between two speakers


def write_demo(output_directory: str | Path, speakers: int = 24, recordings: int = 6, seed: int = 0) -> Corpus:
    """Write a corpus of synthetic voices as WAV files and `manifest.csv`.

    Parameters
    ----------
    output_directory : str or Path
        Created if it does not exist.
    speakers : int
        The number of speakers, alternately male and female.
    recordings : int
        The number of 3 s recordings of each speaker, distributed over three sessions.
    seed : int
        The random seed.

    Returns
    -------
    Corpus
    """
    rows = []
    for speaker_index in range(speakers):
        rng = np.random.default_rng([seed, speaker_index])
        sex = "f" if speaker_index % 2 else "m"
        speaker_name = f"synthetic-{speaker_index + 1:02}"
        speaker = SyntheticSpeaker.sample_speaker(rng, sex)
        session_voices = [speaker.perturb_voice(rng, SESSION_VARIABILITY) for _ in range(SESSION_COUNT)]
        for recording_index in range(recordings):
            session_index = recording_index % SESSION_COUNT
            samples = synthesize_speech(session_voices[session_index], RECORDING_SECONDS, rng)
            relative_path = f"{speaker_name}/{session_index + 1}/{recording_index + 1}.wav"
            with write_atomically(Path(output_directory, relative_path)) as temporary_path:
                wavfile.write(temporary_path, SAMPLE_RATE, (32767 * samples).astype(np.int16))
            session_name = f"{speaker_name}-{session_index + 1}"
            rows.append({"path": relative_path, "speaker": speaker_name, "session": session_name, "sex": sex})
    write_csv(Path(output_directory, "manifest.csv"), pd.DataFrame(rows), DEMO_MANIFEST)
    return replace(read_recordings(output_directory), name=DEMO_NAME, notes=(SYNTHETIC_VOICES_NOTICE,))
