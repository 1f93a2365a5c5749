"""A speaker-recognition workbench. The public names are imported on first use, so that commands start quickly."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from spkcore._version import __version__
from spkcore.utils.errors import InputError

# NumPy and SciPy each bundle an OpenBLAS whose idle threads spin, and take the cores from the other's. That makes
# fitting a back end four times slower. Each reads this variable when it is loaded.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")

__all__ = [
    "LDA",
    "MFD",
    "NAP",
    "SNLDA",
    "SNWLDA",
    "WCCN",
    "WLDA",
    "WMFD",
    "Fishervoice",
    "GaussianPLDA",
    "HeavyTailedPLDA",
    "InputError",
    "LengthNorm",
    "System",
    "__version__",
    "compute_metrics",
    "eer_scorer",
    "load_model",
    "read_corpus",
    "register_projection",
]

_LAZY_EXPORTS = {
    "spkcore.api": ["load_model"],
    "spkcore.corpus.read": ["read_corpus"],
    "spkcore.metrics.detection": ["compute_metrics"],
    "spkcore.projection.custom": ["register_projection"],
    "spkcore.projection.estimators": [
        "LDA",
        "MFD",
        "NAP",
        "SNLDA",
        "SNWLDA",
        "WCCN",
        "WLDA",
        "WMFD",
        "Fishervoice",
        "LengthNorm",
    ],
    "spkcore.scoring.estimators": ["GaussianPLDA", "HeavyTailedPLDA"],
    "spkcore.scoring.model_selection": ["eer_scorer"],
    "spkcore.system.model": ["System"],
}

if TYPE_CHECKING:
    from spkcore.api import load_model
    from spkcore.corpus.read import read_corpus
    from spkcore.metrics.detection import compute_metrics
    from spkcore.projection.custom import register_projection
    from spkcore.projection.estimators import LDA, MFD, NAP, SNLDA, SNWLDA, WCCN, WLDA, WMFD, Fishervoice, LengthNorm
    from spkcore.scoring.estimators import GaussianPLDA, HeavyTailedPLDA
    from spkcore.scoring.model_selection import eer_scorer
    from spkcore.system.model import System
else:
    # Hidden from type checkers, which would otherwise accept any misspelled name.
    def __getattr__(name: str) -> object:
        for module_name, exported_names in _LAZY_EXPORTS.items():
            if name in exported_names:
                return getattr(import_module(module_name), name)
        raise AttributeError(f"module 'spkcore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
