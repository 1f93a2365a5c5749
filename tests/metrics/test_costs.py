import pytest

from spkcore.metrics.costs import NAMED_COSTS, Costs, parse_costs
from spkcore.utils.errors import InputError


def test_costs_round_trip_through_their_names():
    for costs in [*NAMED_COSTS.values(), Costs(2.5, 1, 0.125)]:
        assert parse_costs(costs.name) == costs


@pytest.mark.parametrize("text", ["sre99", "1,1", "1,1,1", "0,1,0.5", "nan,1,0.5", "inf,1,0.5"])
def test_parse_costs_rejects_invalid_text(text):
    with pytest.raises(InputError):
        parse_costs(text)
