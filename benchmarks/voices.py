"""How often speech is refused, other sounds are accepted, one voice is split and two are found.

python benchmarks/voices.py MANIFEST... [--model MODEL | --no-model] [--count 100] [--split eval]

A pair is 4 s of each of two speakers of one sex and one corpus. Short recordings are joined to make a turn.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from spkcore import load_model
from spkcore.audio.decode import decode_audio
from spkcore.audio.synthetic_sounds import SOUND_KINDS, synthesize_sound
from spkcore.audio.utterance import SAMPLE_RATE, NoSpeechError, Utterance
from spkcore.audio.voices import VoiceScorer, select_voice
from spkcore.system.voice_scorer import build_voice_scorer

TURN_SAMPLES = 4 * SAMPLE_RATE


@cache
def load_samples(path: Path) -> np.ndarray:
    return decode_audio(path, SAMPLE_RATE).samples


def count_voices(samples: np.ndarray, scorer: VoiceScorer | None) -> float:
    """Return 0 for a sound that is not speech, and NaN for one that is too short or too steady to classify."""
    try:
        utterance = Utterance(samples, "")
    except NoSpeechError:
        return np.nan
    try:
        return len(select_voice(utterance, "main", scorer).voices)
    except NoSpeechError:
        return 0


def sample_turn(paths: pd.Series, rng: np.random.Generator) -> np.ndarray:
    samples = np.empty(0, np.float32)
    for path in paths.sample(frac=1, random_state=rng):
        samples = np.concatenate([samples, load_samples(path)])
        if len(samples) >= TURN_SAMPLES:
            return samples[rng.integers(len(samples) - TURN_SAMPLES + 1) :][:TURN_SAMPLES]
    return samples


def iterate_pairs(table: pd.DataFrame, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    table = table[table.groupby(["speaker", "session"])["seconds"].transform("sum") >= TURN_SAMPLES / SAMPLE_RATE]
    for first in table.sample(count, replace=True, random_state=rng).to_dict("records"):
        others = table[(table["sex"] == first["sex"]) & (table["speaker"] != first["speaker"])]
        second = others.iloc[rng.integers(len(others))]
        masks = [(table["speaker"] == row["speaker"]) & (table["session"] == row["session"]) for row in (first, second)]
        yield np.concatenate([sample_turn(table["path"][mask], rng) for mask in masks])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--model", help="default: the bundled model")
    parser.add_argument("--no-model", action="store_true", help="find voices as training does")
    parser.add_argument("--count", type=int, default=100, help="of single recordings, and of pairs, in each corpus")
    parser.add_argument("--split", default="eval")
    arguments = parser.parse_args()
    scorer = None if arguments.no_model else build_voice_scorer(load_model(arguments.model))
    rng = np.random.default_rng(1)

    print(f"{'Corpus':12} Recordings  Refused  Split   Pairs  Found")
    for path in arguments.manifests:
        table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False).astype({"seconds": float})
        table = table.assign(corpus=table.get("corpus", path.parent.name), session=table.get("session", ""))
        table["path"] = table["path"].map(path.parent.joinpath)
        for corpus, rows in table[table["split"] == arguments.split].groupby("corpus"):
            paths = rows["path"].sample(min(arguments.count, len(rows)), random_state=rng)
            singles = pd.Series([count_voices(load_samples(path), scorer) for path in paths]).dropna()
            pairs = pd.Series([count_voices(pair, scorer) for pair in iterate_pairs(rows, arguments.count, rng)])
            print(
                f"{corpus!s:12} {len(singles):10} {(singles == 0).mean():8.1%} {(singles > 1).mean():6.1%} "
                f"{len(pairs):7} {(pairs > 1).mean():6.1%}",
                flush=True,
            )
            load_samples.cache_clear()
    kinds = np.resize(list(SOUND_KINDS), arguments.count)
    accepted_count = sum(count_voices(synthesize_sound(kind, 6, rng), None) > 0 for kind in kinds)
    print(f"Synthetic sounds accepted as speech: {accepted_count} of {len(kinds)}")


if __name__ == "__main__":
    main()
