"""The speed jobs of whole commands on generated files: trial lists, score files, recordings and enrolled people."""

import io
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import soundfile
from measure import SPKCORE_COMMAND, measure_command, print_measurement, select_median_run
from synthetic_data import generate_key, generate_vectors, write_columns
from tabulate import tabulate

from spkcore import cli
from spkcore.api import load_model
from spkcore.audio.utterance import SAMPLE_RATE
from spkcore.bundle import list_example_clips
from spkcore.corpus.read import read_recordings
from spkcore.corpus.recordings import load_recording
from spkcore.io.embeddings import read_vectors, write_vectors
from spkcore.io.trials import write_scores
from spkcore.storage.archive import save_record
from spkcore.storage.record import ArrayRecord
from spkcore.workspace.enrollment_index import TIMESTAMP_RESOLUTION_NS
from spkcore.workspace.enrollments import EnrollmentRepository
from spkcore.workspace.repository import METADATA_FILE, EmptyMetadata, EntryRecord

Cases = Iterator[tuple[str, str, str]]  # each case's name, its input size, and the arguments of its command

KALDI_PROJECTION_SCRIPT = """
ivector-subtract-global-mean mean.vec ark:ivectors.ark ark:- | transform-vec transform.mat ark:- ark:- |
  ivector-normalize-length ark:- ark:projected.ark
"""
KALDI_SCORING = "ivector-plda-scoring plda ark:projected.ark ark:projected.ark trials kaldi.scores"
TEST_VECTOR_COUNT = 2000
SCALES = (1, 10)


def _build_command(arguments: str) -> list[str]:
    return [*SPKCORE_COMMAND, *arguments.split()]


def benchmark_score(data_directory: Path, work_directory: Path, trial_counts: tuple[int, ...] = (10**6, 10**7)) -> None:
    """Time PLDA from file to file on one core. Only spkcore's time includes the projection of the i-vectors."""
    shutil.copytree(data_directory / "kaldi", work_directory, dirs_exist_ok=True, copy_function=shutil.copyfile)
    work_directory.chmod(0o700)
    subprocess.run(KALDI_PROJECTION_SCRIPT, shell=True, cwd=work_directory, check=True, capture_output=True)
    measure_command(_build_command("kaldi . -o model"), 1, work_directory)
    rng = np.random.default_rng(0)
    ids = read_vectors(work_directory / "ivectors.ark").labels["id"].sample(TEST_VECTOR_COUNT, random_state=0)
    command = _build_command("score trials --vectors ivectors.ark --model model -o scores")
    for trial_count in trial_counts:
        sides = rng.integers(len(ids), size=(2, trial_count), dtype=np.int16)
        write_columns(work_directory / "trials", *(pd.Categorical.from_codes(codes, ids) for codes in sides))
        os.sync()
        measurement = select_median_run(lambda: measure_command(command, 1, work_directory), 3)
        kaldi = measure_command(KALDI_SCORING.split(), 1, work_directory)
        print_measurement(f"PLDA on {trial_count:,} trials, from file to file", measurement, kaldi, "Kaldi")


def _write_speech(data_directory: Path, path: Path, speaker_indices: list[int], seconds: int) -> None:
    """Write some test speakers' recordings in turns, repeated until they last `seconds`."""
    recordings = read_recordings(data_directory / "speech").labels.query("split == 'eval'")
    recordings = recordings[recordings["speaker"].isin(recordings["speaker"].unique()[speaker_indices])]
    turns = recordings.groupby("speaker").cumcount().sort_values(kind="stable").index[: min(seconds // 2, 20)]
    samples = np.concatenate([load_recording(row, SAMPLE_RATE).samples for row in recordings.loc[turns].itertuples()])
    soundfile.write(path, np.resize((samples.clip(-1, 1) * 32767).astype(np.int16), seconds * SAMPLE_RATE), SAMPLE_RATE)


def benchmark_commands(data_directory: Path, work_directory: Path, baseline_directory: Path | None = None) -> None:
    """Time whole commands on two cores, beside those of the checkout in `baseline_directory`."""
    short_paths = read_recordings(data_directory / "speech").labels.query("10 < seconds < 10.5")["path"][:2].tolist()
    long_path = work_directory / "hour.wav"
    _write_speech(data_directory, long_path, [0], 3600)
    for job, arguments, repeat_count in (
        ("verify, two 10 s files", ["verify", *short_paths], 5),
        ("verify, a one-hour recording", ["verify", long_path, short_paths[0]], 1),
        ("--help", ["--help"], 5),
        ("compare, the weighted-LDA paper's tables", ["compare"], 3),
    ):
        measure = partial(measure_command, [*SPKCORE_COMMAND, *arguments], 2)
        # `python -m` prefers the package in its working directory.
        baseline = baseline_directory and select_median_run(partial(measure, baseline_directory), repeat_count)
        print_measurement(job, select_median_run(partial(measure, work_directory), repeat_count), baseline, "baseline")


def enroll_people(workspace: Path, person_count: int) -> None:
    """Enrol one person, and store copies whose cached embeddings are drawn around those of the example clips."""
    system = load_model()
    clips = [system.embed_recording(path) for path in list_example_clips().values()]
    repository = EnrollmentRepository(workspace / "people")
    entry = repository.enroll_speaker("Template", [clips[0].utterance]).entry
    repository.load_embeddings(entry, system)
    [recording_path] = repository.list_recordings(entry)
    [cache_path] = set(entry.directory.glob(f"{recording_path.stem}.*")) - {recording_path}
    examples = np.array([clip.embedding for clip in clips])
    embeddings = np.random.default_rng(0).normal(examples.mean(0), examples.std(0), (person_count, examples.shape[1]))
    with patch("os.fsync"):
        for index, embedding in enumerate(embeddings[1:].astype(np.float32)):
            directory = repository.directory / str(index)
            save_record(directory / METADATA_FILE, EntryRecord(f"Person {index}", 0, EmptyMetadata()))
            save_record(directory / cache_path.name, ArrayRecord(embedding))
            (directory / recording_path.name).symlink_to(recording_path)
    time.sleep(TIMESTAMP_RESOLUTION_NS / 1e9)  # Newer entries are not indexed.
    repository.load_enrollments(system)
    repository.list_ids_by_name()


def generate_recording_cases(data_directory: Path, scale: int) -> Cases:
    _write_speech(data_directory, Path("clip.wav"), [0], 10)
    _write_speech(data_directory, Path("one.wav"), [0], 360 * scale)
    _write_speech(data_directory, Path("two.wav"), [0, 1], 360 * scale)
    yield "Verify", f"{6 * scale} minutes", "verify one.wav clip.wav --voice main"
    yield "Verify, with a choice of voice", f"{6 * scale} minutes", "verify two.wav clip.wav --voice main"
    recordings = read_recordings(data_directory / "speech").labels.groupby("speaker").head(5)
    recordings.head(10 * scale).to_csv("corpus.csv", columns=["id", "path", "speaker"], index=False)
    yield "Inspect recordings, with their labels", f"{10 * scale} recordings", "inspect corpus.csv"


def generate_people_cases(data_directory: Path, scale: int) -> Cases:
    enroll_people(Path("workspace").absolute(), 1000 * scale)
    _write_speech(data_directory, Path("clip.wav"), [0], 10)
    yield "Identify", f"{1000 * scale:,} people", "identify clip.wav"
    yield "Enrol", f"{1000 * scale:,} people", "enrol Person{run} clip.wav"


def generate_score_file_cases(data_directory: Path, scale: int) -> Cases:
    """The key has VoxCeleb's proportions: seven trials for each recording, and half of them targets."""
    labels = generate_vectors(15_000 * scale, 125 * scale, 1).labels
    key = generate_key(labels, 100_000 * scale)
    write_columns(Path("key"), key["target"].astype(int), key["enrol"], key["test"])
    labels.to_csv("labels.csv", index=False)
    rng = np.random.default_rng(0)
    for name in ("a", "b"):
        write_scores(name, key, rng.normal(4.0 * key["target"]))
    size = f"{len(key):,} trials"
    comparison = "compare --trials key --scores a --scores b"
    yield "Two score files, with paired intervals", size, comparison
    yield "The same by a label", size, f"{comparison} --labels labels.csv --by channel"
    yield "Metrics and a PDF figure", size, "metrics a key --figure det.pdf"
    yield "Fit a fusion", size, "calibrate a b --key key -o fusion"
    yield "Apply it", size, "calibrate a b --apply fusion -o fused"


def generate_study_cases(data_directory: Path, scale: int) -> Cases:
    vector_set = generate_vectors(2000 * scale, 150 * scale, 192)
    labels = vector_set.labels
    labels["split"] = np.where(pd.factorize(labels["speaker"])[0] % 5, "train", "eval")
    labels["emotion"] = np.random.default_rng(0).choice(["neutral", "sad", "angry"], len(labels))
    write_vectors("all.npz", vector_set)
    write_vectors("train.npz", vector_set.select_split("train"))
    write_vectors("test.npz", vector_set.select_split("eval"))
    key = generate_key(labels.query("split == 'eval'"), 10_000 * scale)
    write_columns(Path("key"), key["target"].astype(int), key["enrol"], key["test"])
    size = f"{len(labels):,} vectors"
    systems = "--system lda --system wlda"
    yield "A given trial list", size, f"compare train.npz --test test.npz --trials key {systems}"
    yield "Conditions from a label", size, f"compare all.npz --by emotion {systems}"
    yield "Five folds", size, f"compare all.npz --folds 5 {systems}"
    outputs = "--report report.html --figure det.png --embedding-figure vectors.png"
    yield "A report and two figures", size, f"compare all.npz --system lda {outputs}"
    yield "Inspect vectors, with their labels", size, "inspect all.npz"


SECTIONS = {
    "recordings": generate_recording_cases,
    "people": generate_people_cases,
    "scores": generate_score_file_cases,
    "studies": generate_study_cases,
}


def _time_in_process(arguments: list[str]) -> float:
    """Time the library calls of a command. Its imports are free once another run has made them."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        start_time = time.perf_counter()
        cli.build_application(arguments[:1])(arguments, standalone_mode=False)
        return time.perf_counter() - start_time


def benchmark_command_features(data_directory: Path, work_directory: Path, *section_names: str) -> None:
    """Print a Markdown table of each command at two sizes, as a new process on two cores and in this process."""
    rows = []
    run_numbers = count()
    for section_name in section_names or SECTIONS:
        for scale in SCALES:
            directory = work_directory / f"{section_name}-{scale}"
            directory.mkdir()
            workspace = directory / "workspace"
            with chdir(directory), patch.dict(os.environ, SPKCORE_HOME=str(workspace)):
                for name, size, template in SECTIONS[section_name](data_directory, scale):
                    runs = (template.format(run=number) for number in run_numbers)
                    command = measure_command(_build_command(next(runs)), 2, directory, workspace)
                    durations = []
                    for _ in range(2 if scale == SCALES[0] else 1):  # The first run loads the modules.
                        shutil.rmtree(workspace / "cache" / "features", ignore_errors=True)
                        durations.append(_time_in_process(next(runs).split()))
                    rows.append((name, size, durations[-1], command.seconds, command.peak_memory_gb))
    names = [name for name, *_ in rows]
    rows.sort(key=lambda row: names.index(row[0]))
    header = ["Feature", "Input", "Library (s)", "New process (s)", "Its memory (GB)"]
    print(tabulate(rows, header, tablefmt="github", floatfmt=".2f"), end="\n\n", flush=True)
