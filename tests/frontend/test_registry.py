import spkcore
from spkcore.storage.archive import compute_digest


def test_bundled_frontend_digests_match_stored_fingerprints():
    model = spkcore.load_model()
    fingerprints = {name: f"{name}-{compute_digest(frontend)[:8]}" for name, frontend in model.frontends.items()}
    assert fingerprints
    assert fingerprints == model.frontend_fingerprints
