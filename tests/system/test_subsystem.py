"""A system's back ends: bandwidth-dependent scoring, concatenated front ends and the same-channel features."""

import numpy as np
import pytest
from msgspec.structs import replace

from spkcore import InputError
from spkcore.calibration.model import PENALTY_TERMS
from spkcore.config import BackendConfig, FusionConfig
from spkcore.frontend.sex_classifier import SexClassifierConfig
from spkcore.system.adaptation import adapt_system
from spkcore.system.backend_fit import fit_backend
from spkcore.system.extraction import extract_vectors
from spkcore.system.model import System
from spkcore.system.subsystem_fit import check_bandwidth_support, fit_channel_subspace, fit_subsystems
from spkcore.system.training import fit_system
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet


def test_subsystem_selects_backend_by_bandwidth_and_maps_mixed_trials(training_result, demo):
    system = training_result.system
    vector_set = extract_vectors(system, replace(demo, labels=demo.labels[::12].reset_index(drop=True)), ("tel",))
    embeddings = vector_set.vectors
    bandwidths = vector_set.labels["channel"].map({"mic": "wide", "tel": "narrow"}).to_numpy()
    assert system.get_bandwidths(embeddings).tolist() == bandwidths.tolist()
    enrollment_rows = [[0], [0, 1], [-1], [0, -1]]
    enrollment_bandwidths = ["wide", "wide", "narrow", "both"]
    enrollment_indices, test_indices = np.indices((len(enrollment_rows), len(embeddings))).reshape(2, -1)
    enrollments = [embeddings[rows] for rows in enrollment_rows]
    scores, _ = system.compute_subsystem_scores(enrollments, embeddings, enrollment_indices, test_indices)
    assert [subsystem.bandwidth_mapping is not None for subsystem in system.subsystems] == [True, True, True]
    for subsystem, subsystem_scores in zip(system.subsystems, scores.T, strict=True):
        backends = subsystem.bandwidth_backends
        original = system.select_embeddings(embeddings, subsystem.frontend_names)
        predicted = (original - backends["wide"].mean) @ subsystem.bandwidth_mapping + backends["narrow"].mean
        mapped = np.where((bandwidths == "wide")[:, None], predicted, original)
        for enrollment, test, score in zip(enrollment_indices, test_indices, subsystem_scores, strict=True):
            if enrollment_bandwidths[enrollment] == bandwidths[test]:
                scorings = [(backends[bandwidths[test]], original)]
            else:
                scorings = [(subsystem.backend, original), (backends["narrow"], mapped)]
            rows = enrollment_rows[enrollment]
            expected = np.mean([backend.matrix([X[rows]], X[[test]]).item() for backend, X in scorings])
            assert score == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(("recording_count", "has_mapping"), [(900, True), (24, False)])
def test_bandwidth_mapping_recovers_linear_channel_given_enough_pairs(recording_count, has_mapping):
    rng = np.random.default_rng(0)
    dimension = 30
    speakers = np.arange(recording_count) % 6
    channel = np.eye(dimension) + rng.normal(size=(dimension, dimension)) / 10
    wideband = rng.normal(size=(6, dimension))[speakers] / 3 + rng.normal(size=(recording_count, dimension))
    order = np.r_[:recording_count, recording_count + rng.permutation(recording_count)]
    sources = order % recording_count
    labels = build_label_table({"id": order, "speaker": speakers[sources], "source": sources, "split": "train"})
    labels = labels.assign(narrow=order >= recording_count)
    X = np.vstack([wideband, wideband @ channel + 5])[order]
    fusion = FusionConfig(backends={"a": BackendConfig(dimension=5)}, bandwidth_dependent=True, bandwidth_mapping=True)
    [subsystem] = fit_subsystems({"a": X}, labels, np.ones(len(X), bool), fusion)
    codes = [notice.code for notice in check_bandwidth_support((subsystem,), fusion)]
    if has_mapping:
        assert not codes
        error = np.linalg.norm(subsystem.bandwidth_mapping - channel)
        assert error < 0.15 * np.linalg.norm(channel - np.eye(dimension))
    else:
        assert codes == ["bandwidth_mapping_omitted"]
        assert subsystem.bandwidth_backends
        assert subsystem.bandwidth_mapping is None


def test_subsystem_concatenates_its_frontends_in_order():
    rng = np.random.default_rng(0)
    speakers = np.arange(200) % 20
    X = rng.normal(size=(20, 9))[speakers] + rng.normal(size=(200, 9))
    labels = build_label_table({"id": np.arange(200), "speaker": speakers})
    config = BackendConfig(dimension=6)
    blocks = dict(zip("abc", np.split(X, [2, 5], axis=1), strict=True))
    vector_sets = {name: VectorSet(block, labels) for name, block in blocks.items()}
    system = fit_system(vector_sets, FusionConfig(backends={"b": config, "c+a": config}))
    assert system.frontend_dimensions == {"b": 3, "c": 4, "a": 2}
    assert [subsystem.frontend_names for subsystem in system.subsystems] == [("b",), ("c", "a")]
    embeddings = system.join_embeddings(blocks, labels)
    concatenated = np.hstack([blocks["c"], blocks["a"]])
    indices = (np.arange(100), np.arange(100, 200))
    expected = fit_backend(config, VectorSet(concatenated, labels)).pairs(concatenated, concatenated, *indices)
    scores, _ = system.compute_subsystem_scores(embeddings, embeddings, *indices)
    np.testing.assert_allclose(scores[:, 1], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("backend_name", "message"),
    [("ivector+whisper", "no front end 'whisper'.*covariance"), ("ivector+sex", "'sex'"), ("ivector+ivector", "twice")],
)
def test_recipe_rejects_backend_with_invalid_frontend(recipe, backend_name, message):
    recipe = replace(recipe, frontends=recipe.frontends | {"sex": SexClassifierConfig()})
    with pytest.raises(InputError, match=message):
        recipe.replace_backend(backend_name, BackendConfig())


def test_sex_dependent_backend_name_must_end_in_a_sex():
    labels = build_label_table({"id": np.arange(8), "speaker": np.arange(8) % 4, "sex": "f"})
    fusion = FusionConfig(backends={"ivector": BackendConfig()})
    with pytest.raises(InputError, match="end in 'm' or 'f', got 'ivector'"):
        fit_subsystems({"ivector": np.eye(8)}, labels, np.ones(8, bool), fusion, sex_dependent=True)


@pytest.mark.parametrize(("channel", "adapted", "unchanged"), [("mic", "wide", "narrow"), ("tel", "narrow", "wide")])
def test_adaptation_changes_only_backend_of_observed_bandwidth(training_result, demo, channel, adapted, unchanged):
    system = training_result.system
    vector_set = extract_vectors(system, demo, ("tel",))
    shifted = vector_set.vectors.astype(float)
    shifted[:, : system.frontend_dimensions["ivector"]] += 3
    unlabeled_set = replace(vector_set, vectors=shifted, labels=vector_set.labels.assign(speaker=""))
    adaptation_set = unlabeled_set.select_rows(unlabeled_set.labels["channel"] == channel)
    before = system.subsystems[0]
    after = adapt_system(system, adaptation_set, speaker_count=12).system.subsystems[0]
    assert not np.allclose(after.backend.mean, before.backend.mean)
    assert not np.allclose(after.bandwidth_backends[adapted].mean, before.bandwidth_backends[adapted].mean)
    assert after.bandwidth_backends[unchanged] is before.bandwidth_backends[unchanged]


def test_seen_channel_raises_subspace_similarity_and_unseen_channel_raises_residual_cosine():
    rng = np.random.default_rng(0)
    dimension = 330
    row_count = 4000
    speakers = np.arange(row_count) % 20
    is_augmented = np.arange(row_count) >= 3000
    training_channels = rng.normal(size=(5, dimension))
    seen_channel = training_channels[0]
    unseen_channel = rng.normal(size=dimension)
    X = 0.3 * rng.normal(size=(20, dimension))[speakers] + rng.normal(size=(row_count, dimension))
    X[is_augmented] += rng.normal(size=(1000, 5)) @ training_channels
    channels = np.where(is_augmented, "varied", "mic")
    labels = build_label_table({"id": np.arange(row_count), "speaker": speakers, "channel": channels})
    labels = labels.assign(narrow=False, split=["calibration"] * 100 + ["train"] * 2900 + ["extra"] * 1000)
    training_mask = np.arange(row_count) >= 100
    fusion = FusionConfig(backends=dict.fromkeys("ab", BackendConfig(dimension=19)), bandwidth_dependent=True)
    first, second = fit_subsystems({"a": X, "b": X}, labels, training_mask, fusion)
    assert second.residual_basis is None
    assert not first.bandwidth_backends  # with one bandwidth, it would equal the general back end
    subspace = fit_channel_subspace({"a": X}, labels, training_mask, fusion)
    system = System(frontend_dimensions={"a": dimension}, subsystems=(first,), channel_subspace=subspace)

    def compute_features(*trial_arguments):
        """Return the excess of the residual cosine and of the subspace similarity over their knots."""
        _, quality = system.compute_subsystem_scores(*trial_arguments)
        return np.column_stack([term.compute_values(quality) for term in PENALTY_TERMS[:2]])

    def compute_mean_features(enrollment_channel, test_channel):
        enrollments = X[:50] + enrollment_channel
        return compute_features(enrollments, X[50:100] + test_channel, np.arange(49), np.arange(1, 50)).mean(axis=0)

    assert compute_mean_features(0, 0).max() < 0.02
    assert compute_mean_features(seen_channel, 0).max() < 0.1
    residual_cosine, subspace_similarity = compute_mean_features(seen_channel, seen_channel)
    assert residual_cosine < 0.02
    assert subspace_similarity > 1
    residual_cosine, _ = compute_mean_features(unseen_channel, unseen_channel)
    assert residual_cosine > 0.2

    # Ordinary recordings in an enrolment must not mask the one that has the test's channel.
    same_channel = X[0] + seen_channel + unseen_channel
    test = X[50:51] + seen_channel + unseen_channel
    enrollments = [same_channel[None], np.vstack([X[1:4], same_channel]), np.vstack([same_channel, X[1]]), X[1:3]]
    single, *mixed, ordinary = compute_features(enrollments, test, np.arange(4), np.zeros(4, int))
    np.testing.assert_allclose(mixed, [single, single], rtol=1e-4)
    assert (ordinary < single / 2).all()
