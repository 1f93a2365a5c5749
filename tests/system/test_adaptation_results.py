from spkcore.corpus.demo import write_demo
from spkcore.corpus.synthetic import synthetic_vectors
from spkcore.system.adaptation import adapt_system
from spkcore.system.extraction import extract_vectors
from spkcore.system.recipes import RECIPES
from spkcore.system.training import train
from spkcore.types.vector_set import VectorSet


def test_labeled_adaptation_reduces_cllr_in_a_shifted_domain():
    vector_set = synthetic_vectors()
    system = train(vector_set, RECIPES["default"]).system
    eval_set = vector_set.select_split("eval")
    shifted_vectors = eval_set.vectors + 1.5 * eval_set.vectors.std()
    shifted_set = VectorSet(shifted_vectors, eval_set.labels.assign(split="train"), eval_set.frontend)
    cllrs = adapt_system(system, shifted_set).table["cllr"]
    assert cllrs.is_monotonic_decreasing
    assert cllrs.iloc[-1] < 0.7 * cllrs.iloc[0]


def test_unlabeled_adaptation_keeps_the_fingerprint_and_reports_no_gain(training_result, tmp_path):
    vector_set = extract_vectors(training_result.system, write_demo(tmp_path, speakers=6, seed=2))
    unlabeled_set = VectorSet(vector_set.vectors, vector_set.labels.assign(speaker=""), vector_set.frontend)
    adaptation = adapt_system(training_result.system, unlabeled_set)
    assert adaptation.table.empty
    assert adaptation.system.fingerprint == training_result.system.fingerprint
