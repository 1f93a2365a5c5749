"""The Python workloads of the speed benchmark. Each runs in its own process, and imports only what it uses."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import measure_median_seconds

Details = dict[str, Any]

CHANNEL_PAIRS = [("mic", "mic"), ("mic", "tel"), ("tel", "mic"), ("tel", "tel")]
GMM_COMPONENT_COUNT = 512


def time_matrix_product() -> Details:
    size = 3000
    matrix = np.ones((size, size), np.float32)
    seconds = measure_median_seconds(lambda _: matrix @ matrix)
    return {"seconds": seconds, "gflop_per_second": 2 * size**3 / seconds / 1e9}


class StageProfiler:
    """A progress callback that times each stage, and counts the operations of its large matrix products."""

    def __init__(self) -> None:
        from spkcore.frontend.gmm import Gmm
        from spkcore.frontend.total_variability import TotalVariability

        def count_posterior_operations(model: TotalVariability, write_moments: bool) -> int:
            component_count, feature_dimension, rank = model.loadings.shape
            extraction_count = component_count * (2 * feature_dimension * rank + rank * (rank + 1))
            return 2 * extraction_count if write_moments else extraction_count  # the E step also accumulates

        self.start_times: dict[str, float] = {}
        self.stage_gflop: dict[str, float] = defaultdict(float)
        self._instrument_method(Gmm, "iterate_log_joints", lambda gmm: 2 * (2 * gmm.means.size + len(gmm.weights)))
        self._instrument_method(TotalVariability, "_solve_posteriors", count_posterior_operations)

    def _instrument_method(self, owner: type, method_name: str, count_row_operations: Callable[..., int]) -> None:
        """Count a method's operations. Worker processes are not instrumented, so counts are complete on one core."""
        method = getattr(owner, method_name)

        def count_and_call(model: Any, rows: np.ndarray, *arguments: Any, **options: Any) -> Any:
            current_stage = next(reversed(self.start_times))
            self.stage_gflop[current_stage] += count_row_operations(model, **options) * len(rows) / 1e9
            return method(model, rows, *arguments, **options)

        setattr(owner, method_name, count_and_call)

    def __call__(self, stage: str, completed: int, total: int) -> None:
        self.start_times.setdefault(stage, time.perf_counter())

    def summarize_stages(self, start_time: float) -> Details:
        end_time = time.perf_counter()
        durations = np.diff([*self.start_times.values(), end_time]).round(1).tolist()
        return {
            "seconds": end_time - start_time,
            "stage_seconds": dict(zip(self.start_times, durations, strict=True)),
            "stage_gflop": self.stage_gflop,
        }


def _train_ivector_recipe(manifest_path: str, profiler: StageProfiler) -> Any:
    from spkcore.corpus.read import read_recordings
    from spkcore.system.recipes import RECIPES
    from spkcore.system.training import train

    return train(read_recordings(manifest_path), RECIPES["ivector"], profiler)


def time_training(manifest_path: str) -> Details:
    start_time = time.perf_counter()
    profiler = StageProfiler()
    _train_ivector_recipe(manifest_path, profiler)
    return profiler.summarize_stages(start_time)


def time_training_and_scoring(manifest_path: str) -> Details:
    """Train and calibrate an i-vector system from WAV files, and compute its mean EER over four conditions."""
    start_time = time.perf_counter()
    profiler = StageProfiler()
    from spkcore.corpus.trials import build_trials
    from spkcore.metrics.detection import compute_eer
    from spkcore.system.extraction import join_vector_sets

    result = _train_ivector_recipe(manifest_path, profiler)
    profiler("Scoring", 0, 1)
    eval_set = join_vector_sets(result.system, result.vector_sets).select_split("eval")
    eers = []
    for channel_pair in CHANNEL_PAIRS:
        trials = build_trials(eval_set.labels, *channel_pair)
        llrs = result.system.score_trials(
            eval_set.vectors, eval_set.vectors, trials.enroll_indices, trials.test_indices
        )
        eers.append(compute_eer(llrs, trials.is_target))
    return profiler.summarize_stages(start_time) | {"eer": np.mean(eers)}


def _load_study(vectors_path: str) -> Any:
    from spkcore.experiment.study import Study
    from spkcore.storage.archive import load_record
    from spkcore.types.vector_set import VectorSet

    return Study(load_record(vectors_path, VectorSet))


def time_backend_refit(vectors_path: str) -> Details:
    from spkcore.config import BackendConfig

    study = _load_study(vectors_path)
    seconds = measure_median_seconds(lambda n: study.compute_roc(BackendConfig(projection="wlda", n=n), "mic-mic").eer)
    return {"seconds": seconds, "eer": study.compute_roc(BackendConfig(), "mic-mic").eer}


def time_trial_scoring(vectors_path: str, scorer: str, trials_path: str) -> Details:
    """Time the scoring of a trial list from vectors in memory, including their projection."""
    from spkcore.config import BackendConfig

    study = _load_study(vectors_path)
    enroll_indices, test_indices = np.load(trials_path)
    backend = study.fit_backend(BackendConfig(scorer=scorer, length_norm=scorer == "plda"))
    vectors = study.eval.vectors
    seconds = measure_median_seconds(lambda _: backend.pairs(vectors, vectors, enroll_indices, test_indices), 3)
    return {"seconds": seconds}


def _initialize_gmm(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the initial weights, means and variances that both GMM implementations use."""
    weights = np.full(GMM_COMPONENT_COUNT, 1 / GMM_COMPONENT_COUNT)
    variances = np.tile(frames[::10].var(axis=0), (GMM_COMPONENT_COUNT, 1))
    return weights, frames[:GMM_COMPONENT_COUNT], variances


def time_gmm_step(frames_path: str) -> Details:
    from spkcore.frontend.gmm import Gmm

    frames = np.load(frames_path)
    weights, means, variances = _initialize_gmm(frames)
    gmm = Gmm(weights, means.astype(float), variances)
    return {"seconds": measure_median_seconds(lambda _: Gmm.from_moments(gmm.compute_statistics(frames, 2).moments), 3)}


def time_sklearn_gmm_step(frames_path: str) -> Details:
    """Time one E step and one M step directly, because `GaussianMixture.fit` adds a final E step."""
    from sklearn.mixture import GaussianMixture

    frames = np.load(frames_path)
    weights, means, variances = _initialize_gmm(frames)
    model = GaussianMixture(
        GMM_COMPONENT_COUNT,
        covariance_type="diag",
        reg_covar=0.1,  # In float32, the default lets the variance of a one-frame component become negative.
        max_iter=1,
        weights_init=weights,
        means_init=means,
        precisions_init=1 / variances,
    ).fit(frames[:5000])
    return {"seconds": measure_median_seconds(lambda _: model._m_step(frames, model._e_step(frames)[1]), 1)}


def time_detection_metrics(library: str) -> Details:
    """Time the EER and minDCF of a million scores, 2% of them targets."""
    from llreval.pav_rocch import PAV, ROCCH
    from sklearn.metrics import roc_curve

    from spkcore.metrics.costs import SRE08
    from spkcore.metrics.detection import Roc

    rng = np.random.default_rng(0)
    is_target = rng.random(10**6) < 0.02
    scores = rng.standard_normal(10**6) + 3 * is_target

    def evaluate_with_spkcore() -> tuple[float, float]:
        roc = Roc(scores, is_target)
        return roc.eer, roc.compute_min_dcf(SRE08)

    def evaluate_with_sklearn() -> tuple[float, float]:
        false_alarm_rates, hit_rates, _ = roc_curve(is_target, scores)
        eer = np.interp(1, false_alarm_rates + hit_rates, false_alarm_rates)
        return eer, (0.1 * (1 - hit_rates) + 0.99 * false_alarm_rates).min()

    def evaluate_with_llreval() -> tuple[float, float]:
        convex_hull = ROCCH(PAV(scores, is_target.astype(int)))
        return convex_hull.EER(), convex_hull.Bayes_error_rate(-SRE08.threshold)

    evaluators = {"spkcore": evaluate_with_spkcore, "sklearn": evaluate_with_sklearn, "llreval": evaluate_with_llreval}
    evaluate_scores = evaluators[library]
    seconds = measure_median_seconds(lambda _: evaluate_scores())
    eer, _ = evaluate_scores()
    return {"seconds": seconds, "eer": float(eer)}


def time_large_backend(projection: str) -> Details:
    """Fit `projection` and PLDA to a million synthetic vectors of 256 dimensions from 6,000 speakers."""
    from synthetic_data import add_speaker_means

    from spkcore.config import BackendConfig
    from spkcore.system.backend_fit import fit_backend
    from spkcore.types.labels import build_label_table
    from spkcore.types.vector_set import VectorSet

    rng = np.random.default_rng(0)
    speaker_indices = rng.integers(6000, size=10**6)
    vectors = rng.standard_normal((10**6, 256), np.float32)
    speaker_means = (rng.standard_normal((6000, 256)) * np.linspace(1.5, 0.1, 256)).astype(np.float32)
    add_speaker_means(vectors, speaker_means, speaker_indices)
    vector_set = VectorSet(vectors, build_label_table({"id": np.arange(len(vectors)), "speaker": speaker_indices}))
    start_time = time.perf_counter()
    fit_backend(BackendConfig(projection=projection, dimension=150), vector_set)
    return {"seconds": time.perf_counter() - start_time}


def write_wav_files(recordings: Any, output_directory: Path, channels: tuple[str, ...]) -> None:
    import soundfile

    from spkcore.audio.utterance import SAMPLE_RATE
    from spkcore.augmentation.channels import SIMULATED_CHANNELS
    from spkcore.corpus.recordings import load_recording

    for row in recordings.itertuples():
        samples = load_recording(row, SAMPLE_RATE).samples
        for channel in channels:
            augmented = SIMULATED_CHANNELS[channel](samples, np.random.default_rng(0))
            soundfile.write(output_directory / f"{row.id}-{channel}.wav", augmented.clip(-1, 1), SAMPLE_RATE)
