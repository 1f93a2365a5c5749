"""A copy of a system whose Gaussian PLDA back ends transform embeddings in float32, which takes half the time.

Embeddings are float32 already, so the bundled model's LLRs change by less than 1e-4. The copy is not for saving.
"""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from msgspec.structs import asdict, replace

from spkcore.scoring.plda import Plda
from spkcore.system.backend import Backend
from spkcore.system.subsystem import Subsystem

if TYPE_CHECKING:
    from spkcore.system.model import System


class _Float32Plda(Plda, frozen=True, eq=False):
    DTYPE: ClassVar[type] = np.float32


class _Float32Backend(Backend, frozen=True, eq=False, kw_only=True):
    def project_validated_vectors(self, X: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        return super().project_validated_vectors(X, dtype)


def _convert_backend(backend: Backend) -> Backend:
    if type(backend) is not Backend or not isinstance(backend.scorer, Plda):
        return backend
    return replace(_Float32Backend(**asdict(backend)), scorer=_Float32Plda(**asdict(backend.scorer)))


def _convert_subsystem(subsystem: Subsystem) -> Subsystem:
    bandwidth_backends = {name: _convert_backend(backend) for name, backend in subsystem.bandwidth_backends.items()}
    return replace(subsystem, backend=_convert_backend(subsystem.backend), bandwidth_backends=bandwidth_backends)


def convert_to_single_precision(system: "System") -> "System":
    """Return the copy, which shares the arrays of `system`."""
    return replace(system, subsystems=tuple(map(_convert_subsystem, system.subsystems)))
