"""Within-class covariance normalization (Hatch, Kajarekar and Stolcke, 2006)."""

import numpy as np

from spkcore.projection.method import Projection
from spkcore.projection.scatter import fit_whitening
from spkcore.projection.training import Training


def fit_wccn(data: Training, shrinkage: float) -> Projection:
    """Return `B` with `B B' = inv(Sw / S)`. It is the lower-triangular Cholesky factor where Sw has full rank."""
    whitening = fit_whitening(data, False, shrinkage)
    matrix = np.transpose(np.linalg.qr(whitening.matrix.T, mode="r"))
    matrix *= np.where(np.diag(matrix) < 0, -1, 1) * np.sqrt(len(data.counts))
    return Projection(matrix, np.empty(0), notes=whitening.notes, effective_settings={"shrinkage": whitening.shrinkage})
