import numpy as np
import pytest

from spkcore.metrics.detection import Roc
from spkcore.plots.scores import LabeledCurve, plot_det_curves


@pytest.mark.parametrize("class_separation", [-1, 0, 0.5, 2, 5, 20])
def test_det_axes_contain_the_eer_and_min_dcf_markers(class_separation):
    is_target = np.arange(4000) < 1000
    scores = np.random.default_rng(0).normal(class_separation * is_target)
    figure = plot_det_curves([LabeledCurve("system", Roc(scores, is_target).compute_det_curve())])
    _, markers = figure.data
    for coordinates, axis in [(markers.x, figure.layout.xaxis), (markers.y, figure.layout.yaxis)]:
        lower_limit, upper_limit = axis.range
        assert lower_limit < min(coordinates)
        assert max(coordinates) < upper_limit
