"""Timings, at two input sizes, of every feature that has no speed job of its own. Profile any outlier.

    python benchmarks/feature_timings.py SHARED [SECTION ...]

Inputs are seeded. Each case is timed once per size, after a warm-up run that loads its imports and kernels.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import spkcore  # noqa: F401 (it configures OpenBLAS before NumPy loads)

# isort: split

import av
import numpy as np
import pandas as pd
import soundfile
from synthetic_data import generate_vectors
from tabulate import tabulate

from spkcore.api import load_model
from spkcore.audio.decode import decode_audio
from spkcore.audio.utterance import SAMPLE_RATE, Utterance
from spkcore.baselines.gmm_ubm import compute_top_c_llrs
from spkcore.baselines.linear import BASELINE_TRAINERS, BaselineTrainingData, build_trial_scorer
from spkcore.config import BackendConfig
from spkcore.corpus.read import read_recordings
from spkcore.corpus.recordings import load_recording
from spkcore.corpus.trials import build_trials
from spkcore.frontend.base import Frontend
from spkcore.frontend.gmm import Gmm
from spkcore.frontend.whisper import Whisper
from spkcore.io.embeddings import VECTOR_SUFFIXES, read_vectors, write_vectors
from spkcore.io.trials import read_trials
from spkcore.metrics.bootstrap import SpeakerBootstrap, sample_speaker_counts
from spkcore.metrics.costs import SRE08
from spkcore.metrics.detection import Roc
from spkcore.projection.registry import PROJECTIONS
from spkcore.scoring.registry import SCORE_NORMS, SCORERS
from spkcore.system.backend_fit import BackendFitter

Cases = Iterator[tuple[str, Callable[[], object]]]  # each case's name and the call to time

ROWS_PER_SPEAKER = 25
# The header and the line template of each format.
TRIAL_LIST_FORMATS = {
    "Kaldi key": ("", "{enroll} {test} {label}"),
    "VoxCeleb key": ("", "{is_target} {enroll} {test}"),
    "NIST key": ("modelid\tsegmentid\tside\ttargettype\n", "{enroll}\t{test}\ta\t{label}"),
    "Scores": ("", "{enroll} {test} {score:.6f}"),
    "Quoted CSV scores": ("enrol,test,score\n", '"{enroll}","{test}",{score:.6f}'),
}


def generate_projection_cases(data_directory: Path, work_directory: Path, row_count: int) -> Cases:
    training_set = generate_vectors(row_count, row_count // ROWS_PER_SPEAKER, 256)

    def fit_projection(key: str) -> None:
        BackendFitter(training_set).fit_projection(BackendConfig(projection=key))

    for key, method in PROJECTIONS.items():
        yield method.name, partial(fit_projection, key)


def generate_scorer_cases(data_directory: Path, work_directory: Path, row_count: int) -> Cases:
    fitter = BackendFitter(generate_vectors(row_count, row_count // ROWS_PER_SPEAKER, 128))
    vectors = generate_vectors(row_count // 5, row_count // 100, 128, seed=1).vectors
    trial_indices = np.random.default_rng(0).integers(len(vectors), size=(2, 10 * row_count))
    fitter.fit(BackendConfig(scorer="cosine", dimension=99))  # caches the projection, so the cases exclude it
    for key, method in SCORERS.items():
        config = BackendConfig(scorer=key, length_norm=key != "ht-plda")
        if method.fields:
            yield f"{method.name}, fit", partial(fitter.fit, config)
        yield method.name, partial(fitter.fit(config).pairs, vectors, vectors, *trial_indices)
    for key, name in SCORE_NORMS.items():
        if key != "none":
            backend = fitter.fit(BackendConfig(score_norm=key))
            yield f"PLDA + {name}", partial(backend.pairs, vectors, vectors, *trial_indices)


def generate_interval_cases(data_directory: Path, work_directory: Path, speaker_count: int) -> Cases:
    labels = generate_vectors(30 * speaker_count, speaker_count, 1).labels
    yield "Trials", partial(build_trials, labels)
    trials = build_trials(labels)
    speaker_indices, _ = pd.factorize(labels["speaker"])
    scores = np.random.default_rng(0).normal(3.0 * trials.is_target)

    def run_bootstrap() -> None:
        bootstrap = SpeakerBootstrap(
            speaker_indices[trials.enroll_indices],
            speaker_indices[trials.test_indices],
            sample_speaker_counts(speaker_count),
        )
        bootstrap.compute_replicates(scores, Roc(scores, trials.is_target), SRE08)

    yield "Bootstrap", run_bootstrap


def generate_baseline_cases(data_directory: Path, work_directory: Path, row_count: int) -> Cases:
    rng = np.random.default_rng(0)
    component_count = 256
    feature_dimension = 40
    model_shape = (component_count, feature_dimension)
    gmm = Gmm(np.full(component_count, 1 / component_count), rng.normal(size=model_shape), np.ones(model_shape))
    speaker_indices = np.arange(row_count) // 10
    counts = 800 * rng.dirichlet(np.ones(component_count), row_count)[:, :, None].astype(np.float32)
    speaker_offsets = rng.standard_normal((row_count // 10, *model_shape), np.float32) / 5
    noise = rng.standard_normal((row_count, *model_shape), np.float32)
    statistics = np.concatenate([counts, counts * speaker_offsets[speaker_indices] + np.sqrt(counts) * noise], axis=2)
    test_count = row_count // 4
    train_count = row_count - 2 * test_count
    training_data = BaselineTrainingData(
        gmm, statistics[-train_count:], speaker_indices[:train_count], np.zeros(train_count, int)
    )
    trial_indices = np.triu_indices(test_count, 1)

    def train_and_score(name: str) -> None:
        system = BASELINE_TRAINERS[name](training_data)
        score_trials = build_trial_scorer(system, statistics[:test_count], statistics[test_count : test_count + 100])
        score_trials(*trial_indices)

    for name in BASELINE_TRAINERS:
        yield name, partial(train_and_score, name)
    features = list(rng.standard_normal((row_count // 40, 800, feature_dimension), np.float32))
    yield "GMM-UBM, top-5 frames", partial(compute_top_c_llrs, gmm, speaker_offsets, features)


def _load_speech(data_directory: Path, seconds: int) -> np.ndarray:
    recordings = read_recordings(data_directory / "speech").labels.sample(frac=1, random_state=0)
    recordings = recordings.iloc[: 1 + np.searchsorted(recordings["seconds"].cumsum(), seconds)]
    samples = np.concatenate([load_recording(row, SAMPLE_RATE).samples for row in recordings.itertuples()])
    return samples[: seconds * SAMPLE_RATE]


def _build_random_whisper() -> Frontend:
    """Use random weights of whisper-base's shapes, which cost the same time and need no download."""
    rng = np.random.default_rng(0)
    layers = [rng.standard_normal((3 * input_size + 1, 512), np.float32) / 30 for input_size in (80, 512)]
    return Whisper(np.eye(80, dtype=np.float32), 40, *layers, np.ones(1))


def generate_frontend_cases(data_directory: Path, work_directory: Path, seconds: int) -> Cases:
    samples = _load_speech(data_directory, seconds)
    yield "Spectrum and speech detection", partial(Utterance, samples, "speech")
    utterance = Utterance(samples, "speech")
    for name, frontend in ({"whisper": _build_random_whisper()} | load_model().frontends).items():
        yield name, partial(frontend.extract_embeddings, [utterance.compute_speech_fbank(frontend.fbank_config)])


def generate_audio_cases(data_directory: Path, work_directory: Path, seconds: int) -> Cases:
    samples = _load_speech(data_directory, seconds).clip(-1, 1)
    for suffix, file_format in {"wav": "WAV", "flac": "FLAC", "sph": "NIST", "mp3": "MP3", "ogg": "OGG"}.items():
        path = work_directory / f"audio.{suffix}"
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, format=file_format) as file:
            for block in np.array_split(samples, seconds):  # libsndfile's Vorbis encoder crashes on a long write
                file.write(block)
        yield suffix, partial(decode_audio, path, SAMPLE_RATE)
    encoder_options = {"compression_level": "0", "aac_coder": "fast"}
    for suffix, codec in {"m4a": "aac", "opus": "libopus", "webm": "libopus"}.items():
        path = work_directory / f"audio.{suffix}"
        with av.open(path, "w") as container:
            stream = container.add_stream(codec, SAMPLE_RATE, encoder_options, layout="mono")
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
            frame.rate = SAMPLE_RATE
            container.mux(stream.encode(frame) + stream.encode())
        yield suffix, partial(decode_audio, path, SAMPLE_RATE)


def generate_vector_file_cases(data_directory: Path, work_directory: Path, row_count: int) -> Cases:
    vector_set = generate_vectors(row_count, row_count // ROWS_PER_SPEAKER, 256)
    for suffix in VECTOR_SUFFIXES:
        path = work_directory / f"vectors{suffix}"
        yield f"{suffix} written", partial(write_vectors, path, vector_set)
        yield f"{suffix} read", partial(read_vectors, path)


def generate_trial_list_cases(data_directory: Path, work_directory: Path, trial_count: int) -> Cases:
    rng = np.random.default_rng(0)
    ids = generate_vectors(trial_count // 10, trial_count // 100, 1).labels["id"].to_numpy()
    enroll_ids, test_ids = rng.choice(ids, (2, trial_count))
    trials = pd.DataFrame({"enroll": enroll_ids, "test": test_ids, "score": rng.normal(size=trial_count)})
    trials["is_target"] = rng.integers(2, size=trial_count)
    trials["label"] = np.where(trials["is_target"], "target", "nontarget")
    records = trials.to_dict("records")
    path = work_directory / "list"
    for name, (header, line_template) in TRIAL_LIST_FORMATS.items():
        path.write_text(header + "\n".join(map(line_template.format_map, records)))
        yield name, partial(read_trials, path)


def generate_corpus_cases(data_directory: Path, work_directory: Path, row_count: int) -> Cases:
    labels = generate_vectors(row_count, row_count // ROWS_PER_SPEAKER, 1).labels
    labels["id"] = labels["id"].str.replace(r"/(\d+)/", r"/\1-", regex=True)
    for recording_id in labels["id"]:
        (work_directory / recording_id).parent.mkdir(exist_ok=True)
        (work_directory / recording_id).touch()
    yield "Directories", partial(read_recordings, work_directory)
    labels.assign(path=labels["id"]).to_csv(work_directory / "listed.csv", index=False)
    yield "CSV", partial(read_recordings, work_directory / "listed.csv")
    labels[["id", "id"]].to_csv(work_directory / "wav.scp", sep=" ", header=False, index=False)
    labels[["id", "speaker"]].to_csv(work_directory / "utt2spk", sep=" ", header=False, index=False)
    yield "Kaldi", partial(read_recordings, work_directory / "wav.scp")
    with (work_directory / "cuts.jsonl").open("w") as file:
        for recording_id, speaker in zip(labels["id"], labels["speaker"], strict=True):
            segment = {"id": recording_id, "start": 0, "duration": 5}
            recording = {"id": recording_id, "sources": [{"type": "file", "source": recording_id, "channels": [0]}]}
            supervision = segment | {"recording_id": recording_id, "speaker": speaker}
            print(json.dumps(segment | {"recording": recording, "supervisions": [supervision]}), file=file)
    yield "lhotse", partial(read_recordings, work_directory / "cuts.jsonl")


class Section(NamedTuple):
    generate_cases: Callable[[Path, Path, int], Cases]
    title: str
    size_unit: str
    small_size: int
    large_size: int


SECTIONS = {
    "projections": Section(generate_projection_cases, "Projection", "vectors", 2000, 100_000),
    "scorers": Section(generate_scorer_cases, "Scorer", "training vectors", 2000, 100_000),
    "intervals": Section(generate_interval_cases, "Interval step", "test speakers", 40, 1000),
    "baselines": Section(generate_baseline_cases, "Baseline", "recordings", 200, 2000),
    "frontends": Section(generate_frontend_cases, "Front end", "s", 10, 300),
    "audio": Section(generate_audio_cases, "Audio file", "s", 10, 300),
    "vectors": Section(generate_vector_file_cases, "Vector file", "vectors", 500, 20_000),
    "lists": Section(generate_trial_list_cases, "Trial list", "trials", 5000, 500_000),
    "manifests": Section(generate_corpus_cases, "Corpus layout", "recordings", 500, 50_000),
}


def time_section(section: Section, size: int, data_directory: Path, work_directory: Path) -> dict[str, float]:
    """Return the milliseconds of each case of `section` at one input size."""
    milliseconds = {}
    with tempfile.TemporaryDirectory(dir=work_directory) as case_directory:
        for name, run_case in section.generate_cases(data_directory, Path(case_directory), size):
            start_time = time.perf_counter()
            run_case()
            milliseconds[name] = 1000 * (time.perf_counter() - start_time)
    return milliseconds


def benchmark_features(data_directory: Path, work_directory: Path, *section_names: str) -> None:
    """Print one Markdown table per section, with each case's milliseconds at the small and the large size."""
    for section_name in section_names or SECTIONS:
        section = SECTIONS[section_name]
        time_section(section, section.small_size, data_directory, work_directory)  # warm-up
        small_times = time_section(section, section.small_size, data_directory, work_directory)
        large_times = time_section(section, section.large_size, data_directory, work_directory)
        header = [
            section.title,
            *(f"{size:,} {section.size_unit}" for size in (section.small_size, section.large_size)),
        ]
        rows = [(name, f"{small_times[name]:,.0f}", f"{large_times[name]:,.0f}") for name in small_times]
        print(tabulate(rows, header, tablefmt="github", disable_numparse=True), end="\n\n", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_features(Path(sys.argv[1]).absolute(), Path(temporary_directory), *sys.argv[2:])
