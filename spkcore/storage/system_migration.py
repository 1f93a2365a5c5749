"""Upgrades the raw JSON content of a model of format 1, 2 or 3 to the current keys."""

from collections.abc import Callable
from typing import Any

import numpy as np

Content = dict[str, Any]

# A calibration that was fitted in format 1 has two more regressors: hinges of the residual cosine at these knots.
# It subtracts "caution" times the second from every ratio. Adapting such a model saved it in format 2 or 3.
FORMAT_1_KNOTS = (0.1, 0.3)
FORMAT_1_REGRESSOR_COUNT = 7


def upgrade_system(content: Content, read_array: Callable[[int], np.ndarray]) -> Content:
    """Return the upgraded content. `read_array` returns the array that an index in `content` refers to."""
    upgraded = content | {"members": [_upgrade_subsystem(member, content["layout"]) for member in content["members"]]}
    if list(content["layout"]) == [""] and not content.get("marks"):
        # Only a Kaldi import has this layout and no fingerprint. It now averages an enrolment as Kaldi's recipes do.
        for member in upgraded["members"]:
            member["backend"] = member["backend"] | {"averages_raw_vectors": True}
    if content.get("calibration") is not None:
        upgraded["calibration"] = _upgrade_calibration(content["calibration"], read_array)
    return upgraded


def _upgrade_subsystem(subsystem: Content, frontend_dimensions: Content) -> Content:
    """List the front ends, which these formats join with "+" in the subsystem's name."""
    name = subsystem["frontend"]
    return {"frontends": [name] if name in frontend_dimensions else name.split("+")} | subsystem


def _upgrade_calibration(calibration: Content, read_array: Callable[[int], np.ndarray]) -> Content:
    upgraded = dict(calibration)
    legacy_penalty_weight = upgraded.pop("caution", 0.0)
    hinge_terms = [{"measure": "residual_cosine", "knot": knot} for knot in FORMAT_1_KNOTS]
    if read_array(calibration["ranges"]).shape[-1] == FORMAT_1_REGRESSOR_COUNT:
        upgraded.setdefault("hinge_terms", hinge_terms)
    if legacy_penalty_weight:
        upgraded["llr_offsets"] = [{"term": hinge_terms[-1], "weight": -legacy_penalty_weight}]
    return upgraded
