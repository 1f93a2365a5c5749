"""Error rates and calibration of trained models on a corpus's eval split. docs/accuracy.md has the results.

python benchmarks/accuracy.py CORPUS [MODEL ...]

A corpus with a `corpus` column is scored as recorded, with a row for each value. Others also get simulated channels.
"""

import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from shared_channels import SHARED_CHANNELS

from spkcore.api import load_model
from spkcore.audio.utterance import SAMPLE_RATE, Utterance
from spkcore.augmentation.config import Augmentation
from spkcore.cli.output import format_table, show_progress
from spkcore.corpus.read import read_recordings
from spkcore.corpus.recordings import load_recording
from spkcore.corpus.trials import build_trials
from spkcore.metrics.bootstrap import SpeakerBootstrap, compute_confidence_interval, sample_speaker_counts
from spkcore.metrics.detection import Roc
from spkcore.system.decisions import DECISION_COSTS
from spkcore.system.model import System
from spkcore.utils.errors import InputError
from spkcore.utils.parallel import map_tasks
from spkcore.utils.progress import track_progress

CHANNEL_PAIRS = [("mic", "mic"), ("mic", "tel"), ("tel", "mic"), ("tel", "tel"), ("room", "room")]
SHARED_CHANNEL_STRIDE = 3  # The shared channels use every third recording.
CROP_SECONDS = 3
CROP_SUFFIX = f" {CROP_SECONDS} s"
RECORDINGS_PER_TASK = 60
TABLE_HEADER = [
    "Condition",
    "Trials",
    "EER % [95%]",
    "minDCF",
    "Actual DCF",
    "Cllr",
    "minCllr",
    "Missed %",
    "Impostors accepted %",
]


class EmbeddedVariant(NamedTuple):
    """One recording through one channel, with one embedding per system."""

    row_index: int
    channel: str
    embeddings: tuple[np.ndarray, ...]


def simulate_channels(samples: np.ndarray, recording_id: str, include_shared: bool) -> dict[str, np.ndarray]:
    """Return the recording through each channel."""
    variants = {name: Augmentation(name).augment_samples(samples, recording_id) for name in ("mic", "tel", "room")}
    crop_length = CROP_SECONDS * SAMPLE_RATE
    center_crop = slice(max(len(samples) - crop_length, 0) // 2, (len(samples) + crop_length) // 2)
    variants |= {name + CROP_SUFFIX: variant[center_crop] for name, variant in variants.items()}
    if include_shared:
        variants |= {name: apply_channel(samples) for name, apply_channel in SHARED_CHANNELS.items()}
    return variants


def embed_recordings(recordings: pd.DataFrame, systems: list[System]) -> list[EmbeddedVariant]:
    """Embed each recording through each channel. A front end that several systems share runs once."""
    frontends = {
        system.frontend_fingerprints[name]: frontend
        for system in systems
        for name, frontend in system.get_audio_frontends().items()
    }
    variants = []
    for row in recordings.itertuples():
        samples = load_recording(row, SAMPLE_RATE).samples
        if "corpus" in recordings:
            variants_by_channel = {row.corpus: samples}
        else:
            variants_by_channel = simulate_channels(samples, row.id, row.Index % SHARED_CHANNEL_STRIDE == 0)
        utterances = {}
        for channel, variant in variants_by_channel.items():
            with suppress(InputError):  # too little speech
                utterances[channel] = Utterance(variant, row.id)
        if not utterances:
            continue
        embeddings_by_fingerprint = {
            fingerprint: frontend.extract_embeddings(
                [utterance.compute_speech_fbank(frontend.fbank_config) for utterance in utterances.values()]
            )
            for fingerprint, frontend in frontends.items()
        }
        quality = pd.DataFrame([utterance.quality_measures for utterance in utterances.values()])
        system_embeddings = []
        for system in systems:
            fingerprints = system.frontend_fingerprints
            by_frontend = {name: embeddings_by_fingerprint[fingerprints[name]] for name in system.frontend_dimensions}
            system_embeddings.append(system.join_embeddings(by_frontend, quality))
        for channel, embeddings in zip(utterances, zip(*system_embeddings, strict=True), strict=True):
            variants.append(EmbeddedVariant(row.Index, channel, embeddings))
    return variants


def evaluate_condition(
    system: System, embeddings: np.ndarray, labels: pd.DataFrame, enroll_channel: str, test_channel: str
) -> list[str]:
    """Return the cells of one table row, after its condition name."""
    trials = build_trials(labels, enroll_channel, test_channel)
    llrs = system.score_trials(embeddings, embeddings, trials.enroll_indices, trials.test_indices)
    roc = Roc(llrs, trials.is_target)
    speaker_indices, speakers = pd.factorize(labels["speaker"])
    bootstrap = SpeakerBootstrap(
        speaker_indices[trials.enroll_indices],
        speaker_indices[trials.test_indices],
        sample_speaker_counts(len(speakers)),
    )
    eer_replicates = bootstrap.compute_replicates(llrs, roc, DECISION_COSTS)["eer"]
    eer_low, eer_high = compute_confidence_interval(eer_replicates, len(speakers))
    miss_rate, false_alarm_rate = roc.compute_error_rates(DECISION_COSTS.threshold)
    return [
        f"{len(llrs):,}",
        f"{100 * roc.eer:.2f} [{100 * eer_low:.1f}, {100 * eer_high:.1f}]",
        f"{roc.compute_min_dcf(DECISION_COSTS):.3f}",
        f"{roc.compute_actual_dcf(DECISION_COSTS):.3f}",
        f"{roc.cllr:.3f}",
        f"{roc.min_cllr:.3f}",
        f"{100 * miss_rate:.1f}",
        f"{100 * false_alarm_rate:.2f}",
    ]


def main(corpus_path: str, *model_paths: str) -> None:
    systems = [load_model(path) for path in model_paths] or [load_model()]
    system_names = [Path(path).name for path in model_paths] or ["The bundled model"]
    recordings = read_recordings(corpus_path).labels.query("split == 'eval'").reset_index(drop=True)
    tasks = [
        (recordings[start : start + RECORDINGS_PER_TASK], systems)
        for start in range(0, len(recordings), RECORDINGS_PER_TASK)
    ]
    with show_progress() as progress:
        batches = track_progress(map_tasks(embed_recordings, tasks), len(tasks), "Embedding", progress)
        variants = [variant for batch in batches for variant in batch]
    labels = recordings.iloc[[variant.row_index for variant in variants]].reset_index(drop=True)
    labels["channel"] = [variant.channel for variant in variants]
    conditions = {
        f"{enroll_channel}-{test_channel}{suffix}": (enroll_channel, test_channel + suffix)
        for suffix in ("", CROP_SUFFIX)
        for enroll_channel, test_channel in CHANNEL_PAIRS
    }
    conditions |= {channel: (channel, channel) for channel in SHARED_CHANNELS}
    if "corpus" in labels:
        conditions = {name: (name, name) for name in labels["corpus"].unique()}
        labels["sex"] += labels["style"].where(labels["corpus"] == "learners", "")  # children and adults stay apart
    for system_index, system in enumerate(systems):
        embeddings = np.stack([variant.embeddings[system_index] for variant in variants])
        rows = [
            [condition, *evaluate_condition(system, embeddings, labels, *channel_pair)]
            for condition, channel_pair in conditions.items()
        ]
        print(f"{system_names[system_index]} ({DECISION_COSTS})\n{format_table(TABLE_HEADER, rows)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
