import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from spkcore.config import BackendConfig, FusionConfig
from spkcore.storage.archive import compute_digest
from spkcore.system.backend_fit import fit_backend
from spkcore.system.corpus_compensation import fit_compensated_backend, fit_compensation_basis
from spkcore.system.subsystem_fit import fit_channel_subspace
from spkcore.system.training import fit_system, train
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError

BACKEND = BackendConfig(projection="none", scorer="moment-plda")
DIMENSION = 20


def sample_pooled_vectors(seed):
    """Return two corpora: the 20 speakers of "studio" share an offset and have one session each."""
    rng = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(120), 6)
    is_studio = speakers >= 100
    vectors = rng.standard_normal((120, DIMENSION))[speakers] + rng.standard_normal((len(speakers), DIMENSION))
    vectors[is_studio, 0] += 12
    rows = np.arange(len(speakers))
    columns = {"id": rows.astype(str), "speaker": speakers.astype(str), "split": "train"}
    labels = build_label_table(pd.DataFrame(columns | {"session": np.where(is_studio, "", (rows % 3).astype(str))}))
    return VectorSet(vectors, labels.assign(corpus=np.where(is_studio, "studio", "books")))


def test_compensated_scores_ignore_corpus_offset():
    training_set = sample_pooled_vectors(0)
    is_studio = (training_set.labels["corpus"] == "studio").to_numpy()
    offset = training_set.vectors[is_studio].mean(axis=0) - training_set.vectors[~is_studio].mean(axis=0)
    backend = fit_compensated_backend(BACKEND, training_set, fit_compensation_basis(training_set))
    tests = sample_pooled_vectors(1).vectors[:30]
    np.testing.assert_allclose(backend.matrix(tests + offset, tests + offset), backend.matrix(tests, tests), atol=1e-3)


def test_single_corpus_has_no_compensation_basis():
    training_set = sample_pooled_vectors(0)
    assert fit_compensation_basis(replace(training_set, labels=training_set.labels.assign(corpus="books"))) is None
    assert fit_compensation_basis(replace(training_set, labels=training_set.labels.drop(columns="corpus"))) is None


def test_compensation_lowers_nontarget_llrs_on_shared_channel():
    tests = sample_pooled_vectors(1).vectors[600::6]
    indices = np.triu_indices(len(tests), 1)
    mean_llrs = []
    for corpus_compensation in (False, True):
        fusion = FusionConfig(backends={"vectors": BACKEND}, corpus_compensation=corpus_compensation)
        system = fit_system({"vectors": sample_pooled_vectors(0)}, fusion)
        mean_llrs.append(system.score_trials(tests, tests, *indices).mean())
    assert mean_llrs[1] < min(0, mean_llrs[0] - 1)
    assert system.calibration.origin == "trials among 100 held-out training speakers"


def test_corpus_weight_equals_repeated_rows():
    training_set = sample_pooled_vectors(0)
    studio_rows = np.flatnonzero(training_set.labels["corpus"] == "studio")
    repeated_set = training_set.select_rows(np.r_[np.arange(len(training_set.labels)), studio_rows, studio_rows])
    fusion = FusionConfig(backends={"vectors": BACKEND}, corpus_weights={"studio": 3})
    backend = fit_system({"vectors": training_set}, fusion).subsystems[0].backend
    tests = sample_pooled_vectors(1).vectors[:30]
    expected = fit_backend(BACKEND, repeated_set).matrix(tests, tests)
    np.testing.assert_allclose(backend.matrix(tests, tests), expected, atol=1e-6)
    assert np.abs(fit_backend(BACKEND, training_set).matrix(tests, tests) - expected).max() > 0.1


def test_shared_channel_corpus_lies_far_out_in_channel_subspace():
    training_set = sample_pooled_vectors(0)
    is_copy = np.arange(len(training_set.labels)) % 2 == 1
    labels = training_set.labels.assign(
        channel=np.where(is_copy, "varied", "mic"), split=np.where(is_copy, "extra", "train")
    )
    labels.loc[0, "split"] = "calibration"
    training_set.vectors[is_copy, 0] += 3 * np.random.default_rng(1).standard_normal(is_copy.sum())  # random channels
    studio_vectors = training_set.vectors[labels["corpus"] == "studio"]

    def compute_studio_offset(*corpora):
        fusion = FusionConfig(backends={"vectors": BACKEND}, shared_channel_corpora=corpora)
        subspace = fit_channel_subspace({"vectors": training_set.vectors}, labels, np.ones(len(labels), bool), fusion)
        return np.linalg.norm((studio_vectors.mean(axis=0) - subspace.mean) @ subspace.basis)

    assert compute_studio_offset("studio") > 3 * compute_studio_offset()


@pytest.mark.parametrize(
    "setting",
    [{"calibration_speakers": ("typo",)}, {"corpus_weights": {"typo": 2}}, {"shared_channel_corpora": ("typo",)}],
)
def test_recipe_with_unknown_name_is_refused(recipe, setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} has names .* 'typo'"):
        train(sample_pooled_vectors(0), replace(recipe, **setting))


def test_calibration_speakers_change_only_calibration(demo, recipe):
    speakers = demo.labels.query("split != 'eval'")["speaker"].unique()
    calibration_speakers = tuple(speakers[: len(speakers) // 2])
    recipe = replace(
        recipe,
        frontends={"ivector": replace(recipe.frontends["ivector"], refit=False)},
        backends={"ivector": recipe.backends["ivector"]},
        augmentation=type(recipe.augmentation)(),
        calibration_speakers=calibration_speakers,
    )
    first_rows = demo.labels.drop_duplicates("speaker")
    dropped_rows = first_rows.index[first_rows["speaker"].isin(calibration_speakers)]
    reduced_corpus = replace(demo, labels=demo.labels.drop(dropped_rows).reset_index(drop=True))
    system = train(demo, recipe).system
    reduced_system = train(reduced_corpus, recipe).system
    assert system.frontend_fingerprints == reduced_system.frontend_fingerprints
    assert system.subsystems[0].backend.mean == pytest.approx(reduced_system.subsystems[0].backend.mean, abs=1e-4)
    assert compute_digest(system.calibration) != compute_digest(reduced_system.calibration)
    assert f"among {len(calibration_speakers)} held-out" in system.calibration.origin


def test_calibration_speakers_work_with_refit_frontend(demo, recipe):
    speakers = demo.labels.query("split != 'eval'")["speaker"].unique()
    calibration_speakers = tuple(speakers[:6])
    recipe = replace(
        recipe.replace_backend("ivector", recipe.backends["ivector"]),
        augmentation=type(recipe.augmentation)(),
        calibration_speakers=calibration_speakers,
    )
    assert recipe.frontends["ivector"].refit
    assert "among 6 held-out" in train(demo, recipe).system.calibration.origin
