"""Detection costs, and the decision threshold that they imply."""

import math

from msgspec import field

from spkcore.config import Settings
from spkcore.utils.errors import InputError


class Costs(Settings, frozen=True):
    """DCF = miss * prior * Pmiss + false_alarm * (1 - prior) * Pfa. The defaults are those of NIST SRE 2008."""

    miss: float = field(name="miss", default=10.0)
    false_alarm: float = field(name="false_alarm", default=1.0)
    prior: float = field(name="prior", default=0.01)

    def __post_init__(self) -> None:
        if not (0 < self.prior < 1 and all(1e-30 < weight < 1e30 for weight in self.weights)):
            raise InputError("Both costs must be positive and finite, and the prior must lie between 0 and 1.")

    @property
    def weights(self) -> tuple[float, float]:
        """The coefficients of Pmiss and of Pfa."""
        return self.miss * self.prior, self.false_alarm * (1 - self.prior)

    @property
    def normalizer(self) -> float:
        """The lower of the costs of always accepting and always rejecting."""
        return min(self.weights)

    @property
    def threshold(self) -> float:
        """The Bayes threshold: accept a natural-log likelihood ratio at or above it."""
        miss_weight, false_alarm_weight = self.weights
        return math.log(false_alarm_weight / miss_weight)

    @property
    def name(self) -> str:
        """The text that `parse_costs` converts to these costs."""
        for name, costs in NAMED_COSTS.items():
            if costs == self:
                return name
        return f"{self.miss:.12g},{self.false_alarm:.12g},{self.prior:.12g}"

    def __str__(self) -> str:
        return f"Cmiss {self.miss:g}, Cfa {self.false_alarm:g}, prior {self.prior:g}"


SRE08 = Costs()
NAMED_COSTS = {
    "sre08": SRE08,
    "sre10": Costs(miss=1.0, false_alarm=1.0, prior=0.001),
    "voxceleb": Costs(miss=1.0, false_alarm=1.0, prior=0.01),
    "voxsrc": Costs(miss=1.0, false_alarm=1.0, prior=0.05),
}


def parse_costs(text: str) -> Costs:
    """Parse a name in `NAMED_COSTS`, or "CMISS,CFA,PRIOR"."""
    if text.lower() in NAMED_COSTS:
        return NAMED_COSTS[text.lower()]
    try:
        miss, false_alarm, prior = map(float, text.split(","))
    except ValueError:
        raise InputError(f"The costs {text!r} are not {', '.join(NAMED_COSTS)} or CMISS,CFA,PRIOR.") from None
    return Costs(miss, false_alarm, prior)
