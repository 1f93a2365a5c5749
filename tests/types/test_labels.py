import numpy as np

from spkcore.types.labels import build_label_table, find_duplicate_recordings


def test_find_duplicate_recordings_matches_a_plain_loop():
    rng = np.random.default_rng(0)
    labels = build_label_table({"id": np.arange(40), "speaker": rng.integers(5, size=40)})
    labels.index = rng.permutation(40)
    digests = rng.integers(30, size=40)
    first_rows = {}
    expected = []
    for row, digest in zip(labels.itertuples(), digests, strict=True):
        first_row = first_rows.setdefault(digest, row)
        if first_row is not row:
            expected.append([row.id, row.speaker, first_row.id, first_row.speaker])
    assert expected
    assert find_duplicate_recordings(labels, digests).to_numpy().tolist() == expected
    assert find_duplicate_recordings(labels[:0], digests[:0]).empty
