import json
import shutil

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from spkcore import InputError, System
from spkcore.audio.utterance import DEFAULT_FBANK
from spkcore.augmentation.config import AugmentationConfig
from spkcore.corpus.demo import write_demo
from spkcore.corpus.read import read_recordings
from spkcore.corpus.splits import ensure_train_eval_split
from spkcore.corpus.trials import build_trials
from spkcore.frontend import shard
from spkcore.frontend.cache import DiskCache
from spkcore.frontend.gmm import Gmm
from spkcore.frontend.ivector import IVectorConfig
from spkcore.frontend.speech_data import SpeechData
from spkcore.frontend.speech_report import DUPLICATE_RECORDINGS, RECORDING_SKIPPED
from spkcore.metrics.detection import Roc
from spkcore.storage.archive import compute_digest
from spkcore.storage.record import ArrayRecord
from spkcore.system.extraction import extract_frontend_vectors, extract_vectors
from spkcore.system.held_out import SESSIONS_IGNORED
from spkcore.system.recipes import RECIPES
from spkcore.system.training import train
from spkcore.utils.paths import get_cache_directory
from spkcore.utils.progress import ignore_progress


@pytest.fixture
def single_process(monkeypatch):
    """Run every task in this process, where a test can patch it."""
    monkeypatch.setattr("spkcore.utils.parallel.get_worker_count", lambda: 1)


def replace_ivector(recipe, config):
    return replace(recipe, frontends=recipe.frontends | {"ivector": config})


def test_trained_system_discriminates_unseen_speakers(training_result, tmp_path):
    system = training_result.system
    vector_set = extract_vectors(system, write_demo(tmp_path, speakers=10, seed=1))
    trials = build_trials(vector_set.labels)
    llrs = system.score_trials(vector_set.vectors, vector_set.vectors, trials.enroll_indices, trials.test_indices)
    roc = Roc(llrs, trials.is_target)
    assert roc.eer < 0.25
    assert roc.cllr < 0.9


def test_trained_system_has_public_api(training_result, demo):
    system = training_result.system
    assert isinstance(system, System)
    paths = demo.labels["path"][:2]
    embeddings = system.extract_embeddings(paths)
    [expected] = system.score_trials(embeddings, embeddings, [0], [1])
    assert system.verify_speaker(*paths).llr == pytest.approx(expected, abs=1e-4)


def test_training_is_deterministic_given_seed(demo, recipe, training_result):
    assert compute_digest(train(demo, recipe).system) == compute_digest(training_result.system)
    assert train(demo, replace(recipe, seed=1)).system.fingerprint != training_result.system.fingerprint


def test_training_ignores_eval_split(demo, recipe):
    labels, _ = ensure_train_eval_split(demo.labels)
    with_eval = train(replace(demo, labels=labels), recipe).system
    training_labels = labels[labels["split"] == "train"].reset_index(drop=True)
    without_eval = train(replace(demo, labels=training_labels), recipe).system
    assert with_eval.frontend_fingerprints == without_eval.frontend_fingerprints
    np.testing.assert_allclose(with_eval.calibration.weights, without_eval.calibration.weights)


def test_training_ivectors_are_cross_fitted(demo, recipe):
    """T overfits its training speech. The embeddings that train the back end must not show that."""
    large_config = IVectorConfig(replace(recipe.frontends["ivector"].ubm, n_components=64), rank=30)
    recipe = replace(recipe, frontends={"ivector": large_config}, backends={"ivector": recipe.vector_backend})
    system, vector_sets = train(demo, recipe)
    in_sample = extract_frontend_vectors(system, demo, ["ivector"])["ivector"]
    training_set = vector_sets["ivector"]
    cross_fitted = training_set.select_rows(training_set.labels["id"].isin(in_sample.labels["id"]))
    assert np.linalg.norm(cross_fitted.vectors, axis=1).mean() < 0.9 * np.linalg.norm(in_sample.vectors, axis=1).mean()


def test_calibration_scores_each_fold_with_held_out_extractor(demo, recipe, training_result):
    config = recipe.frontends["ivector"]
    speech_data = SpeechData(demo, recipe.augmentation, [config.fbank_config], 0, ignore_progress)
    held_out_embeddings = config.train_frontend(speech_data).held_out_embeddings
    folds = speech_data.labels["fold"].to_numpy()
    ubm = config.ubm.train_ubm(speech_data)
    assert not speech_data.training_mask[speech_data.labels["channel"] == "distorted"].any()

    # Training without fold 2 gives that fold's held-out embeddings, and not those of another fold.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(config.ubm), "train_ubm", lambda *_: ubm)
        patch.setattr(type(config.ubm), "select_training_rows", lambda *_: speech_data.training_mask & (folds != 2))
        expected = config.train_frontend(speech_data).embeddings
    np.testing.assert_allclose(held_out_embeddings[2], expected, atol=1e-4)
    assert not np.allclose(held_out_embeddings[1], expected, atol=0.05)

    without_refit = train(demo, replace_ivector(recipe, replace(config, refit=False))).system
    assert compute_digest(without_refit.subsystems) == compute_digest(training_result.system.subsystems)
    assert not np.allclose(without_refit.calibration.weights, training_result.system.calibration.weights, atol=1e-3)


def test_interrupted_training_resumes_and_second_recipe_reuses_features(
    demo, recipe, training_result, single_process, monkeypatch
):
    def interrupt_training(stage, completed_steps, total_steps):
        if stage.endswith("Embedding with covariance"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(demo, recipe, interrupt_training)
    monkeypatch.setattr(shard, "load_recording", lambda *_: pytest.fail("a recording was decoded again"))
    stages = set()
    train(demo, recipe, lambda stage, *_: stages.add(stage))
    assert any(stage.endswith("Embedding with covariance") for stage in stages)
    assert not any("Training" in stage for stage in stages)
    small_config = IVectorConfig(replace(recipe.frontends["ivector"].ubm, n_components=4), rank=5)
    assert train(demo, replace_ivector(recipe, small_config)).system.frontend_dimensions["ivector"] == 5


def test_modified_file_invalidates_cache(corpus_directory, training_result, tmp_path):
    corpus = read_recordings(shutil.copytree(corpus_directory, tmp_path / "corpus"))
    before = extract_vectors(training_result.system, corpus)
    shutil.copy(corpus.labels["path"][20], corpus.labels["path"][0])
    after = extract_vectors(training_result.system, corpus)
    np.testing.assert_allclose(after.vectors[0], before.vectors[20], atol=1e-3)
    assert DUPLICATE_RECORDINGS in [note.code for note in after.notes]


def test_training_skips_and_reports_corrupt_and_silent_files(corpus_directory, recipe, tmp_path):
    corpus = read_recordings(shutil.copytree(corpus_directory, tmp_path / "corpus"))
    (tmp_path / "corpus/synthetic-01/1/1.wav").write_text("<html>")
    soundfile.write(tmp_path / "corpus/synthetic-02/1/1.wav", np.zeros(48000), 16000)
    system, vector_sets = train(corpus, recipe)
    corrupt_notice, silent_notice = (note for note in system.notes if note.code == RECORDING_SKIPPED)
    assert "not audio" in corrupt_notice
    assert "no speech" in silent_notice
    assert vector_sets["ivector"].labels["source"].nunique() == len(corpus.labels) - 2


@pytest.mark.parametrize(
    ("rows", "message"), [(slice(6), "several speakers"), (slice(None, None, 6), "repeat recordings")]
)
def test_training_rejects_small_corpus_before_decoding(demo, recipe, rows, message):
    with pytest.raises(InputError, match=message):
        train(replace(demo, labels=demo.labels[rows]), recipe)
    assert not get_cache_directory().exists()


def test_training_warns_on_single_session_speakers(demo, recipe):
    system = train(replace(demo, labels=demo.labels.assign(session="1", sex="")), recipe).system
    assert SESSIONS_IGNORED in system.notes


@pytest.mark.parametrize(("name", "expected"), [("wlda-paper", "500 was reduced"), ("fishervoice-paper", "not 512")])
def test_paper_recipes_report_reduced_settings(cli, corpus_directory, demo, tmp_path, name, expected):
    status, output, _ = cli("train", corpus_directory, "-o", tmp_path / "model", "--recipe", name, "--json")
    assert status == 0
    assert any(expected in note for note in json.loads(output)["warnings"])
    status, output, _ = cli("verify", *demo.labels["path"][:3], "--model", tmp_path / "model", "--json")
    assert np.isfinite(json.loads(output)["llr"])


def test_wlda_paper_recipe_has_published_settings():
    frontend = RECIPES["wlda-paper"].frontends["ivector-f"]
    assert frontend.rank == 500
    assert frontend.ubm.n_components == 512
    assert frontend.ubm.mfcc_config.feature_dimension == 26
    assert frontend.ubm.mfcc_config.normalization == "warp"
    backend = RECIPES["wlda-paper"].backends["ivector-f"]
    assert backend.dimension == 150
    assert backend.n == 4
    assert backend.scorer == "ht-plda"
    assert backend.eigenvoices == 100
    assert not backend.length_norm


def test_fishervoice_paper_recipe_has_published_settings():
    frontend = RECIPES["fishervoice-paper"].frontends["ssv"]
    assert frontend.k == 6
    assert frontend.ubm.sex == "joined"
    assert frontend.ubm.mfcc_config.feature_dimension == 39
    assert frontend.fbank_config.frame_length_ms == 30
    assert frontend.fbank_config.frame_shift_ms == 15
    backend = RECIPES["fishervoice-paper"].backends["ssv"]
    assert backend.alpha == 2
    assert backend.neighbors == 2


def test_disk_cache_evicts_oldest_entries(tmp_path):
    cache = DiskCache(str(tmp_path), 100_000)
    for key in range(60):
        cache.save_entry(key, ArrayRecord(np.zeros(1000)))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 100_000
    assert cache.load_entry(59, ArrayRecord) is not None
    assert cache.load_entry(0, ArrayRecord) is None


def test_disk_cache_recomputes_rows_only_if_corrupt(tmp_path):
    cache = DiskCache(str(tmp_path), 1e6)
    values = np.arange(60, dtype=np.float16).reshape(5, 4, 3)
    call_count = 0

    def compute_values():
        nonlocal call_count
        call_count += 1
        return values

    def check_rows(rows):
        np.testing.assert_array_equal(cache.get_or_compute_rows("key", compute_values, rows), values[rows])

    for rows in (slice(None), np.arange(5) % 2 == 0, slice(None)):
        check_rows(rows)
    assert call_count == 1
    [path] = tmp_path.iterdir()
    content = path.read_bytes()
    bit_flips = [content[:index] + bytes([byte ^ 2]) + content[index + 1 :] for index, byte in enumerate(content)]
    for corrupt_content in (b"", content[:-1], content[:20], *bit_flips):
        path.write_bytes(corrupt_content)
        check_rows(slice(None))


@pytest.mark.parametrize(("speaker_count", "recording_count"), [(4, 2), (7, 3)])
def test_minimal_corpus_trains_with_every_augmentation(recipe, tmp_path, speaker_count, recording_count):
    system = train(write_demo(tmp_path, speaker_count, recording_count), recipe).system
    assert np.isfinite(system.calibration.weights).all()


@pytest.mark.parametrize(
    ("target_speaker_count", "expected"), [(None, [0.9, 1, 1.1]), (12, [1]), (13, [1, 1.1]), (99, [0.9, 1, 1.1])]
)
def test_speed_perturbation_stops_at_target_speaker_count(demo, target_speaker_count, expected):
    corpus = replace(demo, labels=demo.labels.groupby("speaker").head(1).reset_index(drop=True))
    augmentation = AugmentationConfig(speeds=(1.1, 0.9), target_speaker_count=target_speaker_count)
    speech_data = SpeechData(corpus, augmentation, [DEFAULT_FBANK], 0, ignore_progress)
    assert sorted(set(speech_data.labels["speed"])) == expected


def test_task_size_changes_only_rounding(demo, recipe, monkeypatch):
    monkeypatch.setattr("spkcore.frontend.shard_planning.SHARD_SECONDS", 20)
    config = recipe.frontends["ivector"]
    speech_data = SpeechData(demo, recipe.augmentation, [config.fbank_config], 0, ignore_progress)
    row_count = speech_data.training_mask.sum()
    embeddings = []
    for min_task_size, task_count in ((1000, 1), (1, 8)):
        monkeypatch.setattr("spkcore.frontend.ivector.MIN_TASK_SIZE", min_task_size)
        monkeypatch.setattr("spkcore.frontend.ivector.get_worker_count", lambda task_count=task_count: task_count)
        groups = speech_data.group_shards(speech_data.training_mask, row_count / task_count, by_fold=False)
        assert len(groups) == task_count
        assert sum(item_mask.sum() for _, group in groups for _, item_mask in group) == row_count
        embeddings.append(config.train_frontend(speech_data).embeddings)
    np.testing.assert_allclose(embeddings[1], embeddings[0], atol=5e-3)


def test_subsampled_ubm_and_pca_initialization_use_fewer_frames_and_steps(demo, recipe, monkeypatch):
    ubm_config = replace(recipe.frontends["ivector"].ubm, n_components=4, n_iterations=3, subsampling=2)
    config = IVectorConfig(ubm_config, rank=5, n_iterations=2, initialization="pca")
    speech_data = SpeechData(demo, AugmentationConfig(), [config.fbank_config], 0, ignore_progress)
    frame_counts = []
    from_moments = Gmm.from_moments

    def count_frames(moments):
        frame_counts.append(moments[:, 0].sum())
        return from_moments(moments)

    monkeypatch.setattr(Gmm, "from_moments", count_frames)
    pca_model = config.train_frontend(speech_data).frontend
    assert np.array(frame_counts[-3:]) / frame_counts[-1] == pytest.approx([0.5, 0.5, 1], abs=0.01)

    random_model = replace(config, initialization="random").train_frontend(speech_data).frontend
    speech_fbanks = speech_data.iterate_speech(config.fbank_config, speech_data.training_mask)
    statistics = np.stack([pca_model.ubm.compute_statistics(speech_fbank) for speech_fbank in speech_fbanks])
    pca_objective, random_objective = (
        model.total_variability.accumulate_statistics(statistics).objective for model in (pca_model, random_model)
    )
    assert pca_objective > random_objective
