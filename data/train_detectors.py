"""Train speech-classifier.npz and voice-encoder.npz: python data/train_detectors.py MANIFEST...

Only the `train` split of the manifests is read.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from spkcore.audio.decode import decode_audio
from spkcore.audio.fbank import compute_fbank
from spkcore.audio.speech_classifier import (
    SPEECH_CLASSIFIER_PATH,
    WINDOW_FRAMES,
    SpeechClassifier,
    compute_window_features,
)
from spkcore.audio.synthetic import SyntheticSpeaker, synthesize_speech
from spkcore.audio.synthetic_sounds import SOUND_KINDS, synthesize_sound
from spkcore.audio.utterance import DEFAULT_FBANK, SAMPLE_RATE
from spkcore.audio.vad import LOG_ENERGY_PER_DB, detect_speech_frames
from spkcore.audio.voice_encoder import VOICE_ENCODER_PATH, VoiceEncoder, normalize_frames
from spkcore.augmentation.config import RANDOM_CHANNEL, Augmentation
from spkcore.utils.linalg import normalize_length

MAX_CORPUS_RECORDINGS = 1200
CHANNELS = ("tel", "room", RANDOM_CHANNEL)
SOUND_COUNT = 3000
SYNTHETIC_VOICE_COUNT = 120
MIN_FRAME_COUNT = 50
ATOM_COUNT = 512
WHITENED_DIMENSION = 60
EMBEDDING_DIMENSION = 64
SEGMENT_BLOCKS = 6


class Example(NamedTuple):
    fbank: np.ndarray
    frame_indices: np.ndarray  # of the frames that voice activity detection selects
    session: str = ""
    group: str = ""  # the corpus and the sex of an unchanged real recording


def build_example(fbank: np.ndarray, session: str = "", group: str = "") -> Example:
    frame_indices = np.flatnonzero(detect_speech_frames(fbank, DEFAULT_FBANK))
    return Example(fbank.astype(np.float16), frame_indices, session, group)


def simulate_example(samples: np.ndarray, channel: str, name: str) -> Example:
    fbank = compute_fbank(Augmentation(channel).augment_samples(samples, name), DEFAULT_FBANK)
    return build_example(fbank, name)


def iterate_speech(manifest_path: Path) -> Iterator[Example]:
    """Yield a sample of each corpus's recordings, and a quarter of them again through a simulated channel."""
    table = pd.read_csv(manifest_path, sep="\t", dtype=str, keep_default_na=False).query("split == 'train'")
    table = table.assign(corpus=table.get("corpus", ""), session=table.get("session", ""))
    table = table.sample(frac=1, random_state=0).groupby("corpus").head(MAX_CORPUS_RECORDINGS)
    for index, row in enumerate(table.to_dict("records")):
        samples = decode_audio(manifest_path.parent / row["path"], SAMPLE_RATE).samples
        fbank = compute_fbank(samples, DEFAULT_FBANK)
        yield build_example(fbank, f"{row['speaker']} {row['session']}", f"{row['corpus']} {row['sex']}")
        if index % 4 == 0 and len(samples) > SAMPLE_RATE:
            yield simulate_example(samples, CHANNELS[index // 4 % len(CHANNELS)], row["id"])


def iterate_synthetic_voices(rng: np.random.Generator) -> Iterator[Example]:
    """Yield voices like those of the demo corpus and the example clips, which must count as speech."""
    for index in range(SYNTHETIC_VOICE_COUNT):
        samples = synthesize_speech(SyntheticSpeaker.sample_speaker(rng, "mf"[index % 2]), 4, rng)
        yield simulate_example(samples, rng.choice(["mic", "mic", "tel", "room"]), f"synthetic {index}")


def iterate_sounds(rng: np.random.Generator) -> Iterator[Example]:
    kinds = [*SOUND_KINDS, "melody", "ensemble"]
    for index in range(SOUND_COUNT):
        channel = rng.choice(["mic", *CHANNELS], p=[0.5, 0.05, 0.2, 0.25])
        yield simulate_example(synthesize_sound(kinds[index % len(kinds)], 3, rng), channel, f"sound {index}")


def mix_sound(example: Example, sounds: list[Example], level_db: float, rng: np.random.Generator) -> Example:
    """Add the energies of a random sound at `level_db`, with a random tempo and equalizer."""
    fbank = example.fbank.astype(np.float32)
    sound = sounds[rng.integers(len(sounds))].fbank
    sound = sound.take((np.arange(len(fbank)) * rng.uniform(0.7, 1.5)).astype(int), axis=0, mode="wrap")
    equalizer = np.interp(np.linspace(0, 5, fbank.shape[1]), np.arange(6), rng.normal(0, 1.2, 6))
    sound = np.add(sound, equalizer, dtype=np.float32)
    bands = DEFAULT_FBANK.select_bands(150, 4000)
    sound += np.log(np.exp(fbank[:, bands]).mean() / np.exp(sound[:, bands]).mean()) + level_db * LOG_ENERGY_PER_DB
    return build_example(np.log(np.exp(fbank) + np.exp(sound)))


def drop_short_examples(examples: list[Example]) -> list[Example]:
    return [example for example in examples if len(example.frame_indices) >= MIN_FRAME_COUNT]


def sample_features(examples: list[Example], rng: np.random.Generator) -> np.ndarray:
    """Return some of the frames' features of a random window of each example."""
    features = []
    for example in drop_short_examples(examples):
        length = min(rng.integers(MIN_FRAME_COUNT, 2 * WINDOW_FRAMES), len(example.frame_indices))
        window = example.frame_indices[rng.integers(len(example.frame_indices) - length + 1) :][:length]
        features.append(compute_window_features(example.fbank, window)[rng.integers(4) :: 4].copy())
    return np.vstack(features)


def fit_speech_classifier(speech: list[Example], sounds: list[Example], rng: np.random.Generator) -> SpeechClassifier:
    speech_over_sounds = [mix_sound(example, sounds, -rng.uniform(8, 25), rng) for example in speech[::8]]
    pairs = [mix_sound(example, sounds, rng.normal(0, 6), rng) for example in sounds * 2]
    triples = [mix_sound(example, sounds, rng.normal(-3, 6), rng) for example in pairs]
    positives = sample_features((speech + speech_over_sounds) * 2, rng)
    features = np.vstack([positives, sample_features(sounds * 2 + pairs + triples, rng)])
    is_speech = np.arange(len(features)) < len(positives)
    scaler = StandardScaler(copy=False)
    features = scaler.fit_transform(features)
    network = MLPClassifier((96, 32), alpha=0.1, batch_size=512, random_state=0, warm_start=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for epoch_count, learning_rate in ((5, 2e-3), (1, 2e-4)):
            network.set_params(max_iter=epoch_count, learning_rate_init=learning_rate).fit(features, is_speech)
    network.coefs_[0] /= scaler.scale_[:, None]
    network.intercepts_[0] -= scaler.mean_ @ network.coefs_[0]
    layers = zip(network.coefs_, network.intercepts_, strict=True)
    return SpeechClassifier(*(np.vstack(layer, dtype=np.float32) for layer in layers))


def fit_dictionary(speech: list[Example], rng: np.random.Generator) -> VoiceEncoder:
    """Return an encoder without a projection: spherical k-means atoms of partly whitened frames."""
    frames = np.vstack([normalize_frames(example.fbank[example.frame_indices[::18]]) for example in speech])
    mean = frames.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(frames.T))
    whitening = (axes / variances**0.4)[:, -WHITENED_DIMENSION:].astype(np.float32)
    whitened = (frames - mean) @ whitening
    atoms = normalize_length(rng.choice(whitened, ATOM_COUNT, replace=False), 1)
    for _ in range(4):
        np.add.at(atoms, (whitened @ atoms.T).argmax(axis=1), whitened)
        atoms = normalize_length(atoms, 1)
    atoms = whitening @ atoms.T / (whitened[::10] @ atoms.T).std(axis=0)
    return VoiceEncoder(atoms, mean @ atoms + 0.25, np.empty(0), np.empty(0))


def fit_voice_encoder(speech: list[Example], rng: np.random.Generator) -> VoiceEncoder:
    encoder = fit_dictionary(speech, rng)
    rows = []
    for example in speech:
        activations = encoder.compute_block_activations(example.fbank, example.frame_indices)
        for start in range(0, len(activations) - 3, SEGMENT_BLOCKS):
            pooled = np.sqrt(activations[start : start + SEGMENT_BLOCKS].mean(axis=0).clip(0))
            rows.append((pooled, example.session, example.group))
    segments, sessions, groups = map(np.array, zip(*rows, strict=True))
    table = pd.DataFrame(segments)
    residuals = segments - table.groupby(sessions).transform("mean").to_numpy()
    within = residuals.T @ residuals / (len(segments) - len(set(sessions)))
    within += 0.02 * within.diagonal().mean() * np.eye(ATOM_COUNT)
    # A simulated channel shows how a voice varies through it, but is not a new voice.
    is_real = groups != ""
    real_sessions = table[is_real].groupby([groups[is_real], sessions[is_real]])
    means = real_sessions.mean()[real_sessions.size() > 1]
    means -= means.groupby(level=0).transform("mean")  # the hard pairs share a corpus and a sex
    ratios, axes = eigh(np.cov(means.T), within)
    # Axes that barely separate sessions are weighted down, as in a PLDA score.
    projection = (axes * np.sqrt(1 - 1 / (ratios + 1)))[:, -EMBEDDING_DIMENSION:].astype(np.float32)
    return encoder._replace(projection=projection, mean=segments.mean(axis=0) @ projection)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="+", type=Path, help="TSV files of id, path, speaker, sex and split")
    rng = np.random.default_rng(0)
    speech = [example for path in parser.parse_args().manifests for example in iterate_speech(path)]
    speech = drop_short_examples([*speech, *iterate_synthetic_voices(rng)])
    sounds = drop_short_examples(list(iterate_sounds(rng)))
    np.savez(VOICE_ENCODER_PATH, **fit_voice_encoder(speech, rng)._asdict())
    np.savez(SPEECH_CLASSIFIER_PATH, **fit_speech_classifier(speech, sounds, rng)._asdict())


if __name__ == "__main__":
    main()
