"""The speed jobs that run Kaldi on the same data. They need Kaldi's programs on PATH."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import workloads
from measure import (
    Measurement,
    measure_command,
    measure_workload,
    print_measurement,
    select_median_run,
)
from scale import export_wav_files
from synthetic_data import write_columns

from spkcore.audio.mfcc import MfccConfig, compute_mfcc
from spkcore.audio.utterance import DEFAULT_FBANK, SAMPLE_RATE, Utterance
from spkcore.corpus.read import read_recordings
from spkcore.corpus.recordings import load_recording
from spkcore.corpus.trials import build_trials
from spkcore.io.embeddings import read_vectors
from spkcore.io.kaldi_ark import BINARY_MARKER, encode_array, write_ark
from spkcore.storage.archive import save_record
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet

KALDI_REFIT_SCRIPT = """
ivector-mean ark:train.ark mean.vec
ivector-subtract-global-mean mean.vec ark:train.ark ark:- |
  ivector-compute-lda --total-covariance-factor=0 --dim=100 ark:- ark:utt2spk transform.mat
ivector-subtract-global-mean mean.vec ark:ivectors.ark ark:- | transform-vec transform.mat ark:- ark:- |
  ivector-normalize-length ark:- ark:projected.ark
ivector-compute-plda ark:spk2utt ark:projected.ark plda
cut -d' ' -f1,2 mic-mic.key | ivector-plda-scoring plda ark:projected.ark ark:projected.ark - scores
paste -d' ' scores mic-mic.key | awk '{ print $3, $6 }' | compute-eer -
"""


def _measure_script(script: str, work_directory: Path) -> Measurement:
    return measure_command(["bash", "-euo", "pipefail", "-c", script], 1, work_directory)


def _measure_peak_gflop_rate() -> float:
    return measure_workload(workloads.time_matrix_product, 1).details["gflop_per_second"]


def _write_kaldi_lists(recordings: pd.DataFrame, work_directory: Path) -> pd.DataFrame:
    """Write utt2spk and one key per condition. Return the labels of the mic and tel versions of `recordings`."""
    recordings = recordings.drop(columns=["start", "end", "side"])
    versions = [recordings.assign(id=recordings["id"] + f"-{channel}", channel=channel) for channel in ("mic", "tel")]
    labels = build_label_table(pd.concat(versions))
    train_labels = labels.query("split == 'train'").sort_values("id")
    write_columns(work_directory / "utt2spk", train_labels["id"], train_labels["speaker"])
    eval_labels = labels.query("split == 'eval'")
    eval_ids = eval_labels["id"].to_numpy()
    for enroll_channel, test_channel in workloads.CHANNEL_PAIRS:
        trials = build_trials(eval_labels, enroll_channel, test_channel)
        write_columns(
            work_directory / f"{enroll_channel}-{test_channel}.key",
            eval_ids[trials.enroll_indices],
            eval_ids[trials.test_indices],
            np.where(trials.is_target, "target", "nontarget"),
        )
    return labels


def benchmark_system(data_directory: Path, work_directory: Path) -> None:
    """Time a whole i-vector system, from WAV files to scores."""
    recordings = read_recordings(data_directory / "speech").labels
    labels = _write_kaldi_lists(recordings, work_directory)
    export_wav_files(recordings, work_directory, "mic", "tel")
    labels["path"] = labels["id"] + ".wav"
    manifest_path = work_directory / "manifest.csv"
    labels.to_csv(manifest_path, index=False)
    write_columns(work_directory / "wav.scp", labels["id"], labels["path"])

    def warm_page_cache() -> None:
        for file_name in labels["path"]:
            (work_directory / file_name).read_bytes()

    def measure_system(core_count: int) -> Measurement:
        warm_page_cache()
        return measure_workload(workloads.time_training_and_scoring, core_count, manifest_path)

    # Kaldi's half hour averages out the changes in a machine's speed, so the shorter side runs before and after it.
    runs = [measure_system(1)]
    warm_page_cache()
    kaldi = measure_command(["bash", data_directory / "kaldi" / "baseline.sh", work_directory], 1)
    runs += [measure_system(1), measure_system(1)]
    print("Seconds of each run on one core:", *(f"{run.seconds:.1f}" for run in runs))
    one_core = sorted(runs, key=lambda run: run.seconds)[1]
    kaldi_eer = np.mean([float(percentage) / 100 for percentage in re.findall(r"EER ([\d.]+)", kaldi.stdout)])
    kaldi = kaldi._replace(details={"eer": kaldi_eer})
    print_measurement("WAV files to a system and its scores", one_core, kaldi, "Kaldi")
    print_measurement("The same on two cores", measure_system(2), one_core, "one core")
    peak_rate = _measure_peak_gflop_rate()
    for stage, gflop in one_core.details["stage_gflop"].items():
        if gflop >= 1:
            fraction = gflop / one_core.details["stage_seconds"][stage] / peak_rate
            print(f"{stage}: {gflop:.0f} GFLOP of matrix products, at {fraction:.0%} of {peak_rate:.0f} GFLOP/s.")


def _benchmark_refit(vector_set: VectorSet, vectors_path: Path, work_directory: Path) -> None:
    train_set = vector_set.select_split("train")
    write_ark(work_directory / "train.ark", train_set.labels["id"].tolist(), train_set.vectors)
    ids_by_speaker = train_set.labels.groupby("speaker")["id"].agg(" ".join)
    (work_directory / "spk2utt").write_text("".join(f"{speaker} {ids}\n" for speaker, ids in ids_by_speaker.items()))
    kaldi = select_median_run(lambda: _measure_script(KALDI_REFIT_SCRIPT, work_directory), 3)
    kaldi = kaldi._replace(details={"eer": float(kaldi.stdout) / 100})
    measurement = measure_workload(workloads.time_backend_refit, 1, vectors_path)
    print_measurement("Refit, 223,783 trials and the EER", measurement, kaldi, "Kaldi")


def _benchmark_scoring(vector_set: VectorSet, vectors_path: Path, work_directory: Path) -> None:
    """Time trial lists with the back end that `_benchmark_refit` left in `work_directory`."""
    rng = np.random.default_rng(0)
    eval_ids = vector_set.select_split("eval").labels["id"].to_numpy()
    trial_indices = rng.integers(len(eval_ids), size=(2, 10**6))
    indices_path = work_directory / "million.npy"
    np.save(indices_path, trial_indices)
    write_columns(work_directory / "million", *eval_ids[trial_indices])
    kaldi_script = "ivector-plda-scoring plda ark:projected.ark ark:projected.ark million scores"
    kaldi = _measure_script(kaldi_script, work_directory)
    measurement = measure_workload(workloads.time_trial_scoring, 1, vectors_path, "plda", indices_path)
    print_measurement("PLDA on a million trials in memory", measurement, kaldi, "Kaldi")
    measurement = measure_workload(workloads.time_trial_scoring, 2, vectors_path, "ht-plda", indices_path)
    print_measurement("HT-PLDA on a million trials, two cores", measurement)


def benchmark_backend(data_directory: Path, work_directory: Path) -> None:
    """Time the refit of a back end and the scoring of trial lists, on Kaldi's i-vectors."""
    labels = _write_kaldi_lists(read_recordings(data_directory / "speech").labels, work_directory)
    ivectors = read_vectors(shutil.copy(data_directory / "kaldi" / "ivectors.ark", work_directory))
    row_indices = pd.Index(ivectors.labels["id"]).get_indexer(labels["id"])
    vector_set = VectorSet(ivectors.vectors[row_indices], labels)
    vectors_path = work_directory / "vectors.spk"
    save_record(vectors_path, vector_set)
    _benchmark_refit(vector_set, vectors_path, work_directory)
    _benchmark_scoring(vector_set, vectors_path, work_directory)


def benchmark_gmm(data_directory: Path, work_directory: Path) -> None:
    """Time one EM step of a 512-component GMM on 500,000 frames."""
    recordings = read_recordings(data_directory / "speech").labels.query("split == 'train'").sample(800, random_state=0)
    features = []
    for row in recordings.itertuples():
        utterance = Utterance(load_recording(row, SAMPLE_RATE).samples, row.id)
        features.append(compute_mfcc(utterance.compute_speech_fbank(DEFAULT_FBANK), MfccConfig()))
    frames = np.random.default_rng(0).permutation(np.concatenate(features))[:500_000]
    frames_path = work_directory / "frames.npy"
    np.save(frames_path, frames)
    with (work_directory / "frames.ark").open("wb") as archive:
        for block_index, block in enumerate(np.split(frames, 500)):
            archive.write(f"u{block_index} ".encode() + BINARY_MARKER + encode_array(block))
    initialization = "gmm-global-init-from-feats --num-gauss=512 --num-iters=2 --num-frames=30000 ark:frames.ark ubm"
    _measure_script(initialization, work_directory)
    em_step = "gmm-global-acc-stats ubm ark:frames.ark sums && gmm-global-est ubm sums next"
    kaldi = _measure_script(em_step, work_directory)
    measurement = measure_workload(workloads.time_gmm_step, 1, frames_path)
    job = "One EM step, 512 components and 500,000 frames"
    print_measurement(job, measurement, kaldi, "Kaldi")
    sklearn = measure_workload(workloads.time_sklearn_gmm_step, 1, frames_path)
    print_measurement(job, measurement, sklearn, "scikit-learn")
    product_width = 2 * frames.shape[1] + 1  # each feature, its square, and a constant
    achieved_rate = 2 * workloads.GMM_COMPONENT_COUNT * len(frames) * product_width / measurement.seconds / 1e9
    peak_rate = _measure_peak_gflop_rate()
    print(f"Its dense product, over the whole step, is {achieved_rate:.0f} of one core's {peak_rate:.0f} GFLOP/s.")
