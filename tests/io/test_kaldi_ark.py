import shutil
import subprocess

import numpy as np
import pytest

from spkcore.io.kaldi_ark import read_ark


@pytest.mark.parametrize("method", [2, 3, 5])  # these write CM, CM2 and CM3
def test_compressed_matrix_matches_kaldi(require, write_file, tmp_path, method):
    require(shutil.which("copy-feats"), "needs Kaldi on PATH")
    rows = [" ".join(map(str, row)) for row in np.random.default_rng(0).normal(size=(30, 4))]
    write_file("text.ark", "a [\n" + "\n".join(rows) + " ]\n")
    for arguments in (f"--compress --compression-method={method} ark:text.ark ark:a.ark", "ark:a.ark ark:expected.ark"):
        subprocess.run(["copy-feats", *arguments.split()], cwd=tmp_path, check=True, capture_output=True)
    [(_, matrix)] = read_ark(tmp_path / "a.ark")
    [(_, expected)] = read_ark(tmp_path / "expected.ark")
    np.testing.assert_allclose(matrix, expected, atol=1e-5)
