from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from spkcore.metrics.detection import Roc
from spkcore.plots.comparison import plot_sweep
from spkcore.plots.embedding import plot_embeddings
from spkcore.plots.export import FIGURE_FORMATS, render_figure, write_figure
from spkcore.plots.matplotlib_renderer import draw_figure
from spkcore.plots.scores import LabeledCurve, plot_det_curves
from spkcore.utils.errors import InputError

IS_TARGET = np.arange(2000) < 500
DET = Roc(np.random.default_rng(0).normal(3 * IS_TARGET), IS_TARGET).compute_det_curve()


def plot_named_curves(*names):
    return plot_det_curves([LabeledCurve(name, DET) for name in names])


def list_svg_texts(figure):
    root = ElementTree.fromstring(render_figure(figure, "svg"))
    assert not root.findall(".//{*}image")
    return [element.text for element in root.iterfind(".//{*}text")]


@pytest.mark.parametrize(
    ("figure_format", "signature"), list(zip(FIGURE_FORMATS, [b"%PDF", b"<?xml", b"\x89PNG"], strict=True))
)
def test_write_figure_replaces_only_its_own_file(tmp_path, figure_format, signature):
    path = tmp_path / f"det.{figure_format.upper()}"
    for _ in range(2):
        write_figure(path, plot_named_curves("a"))
    assert path.read_bytes().startswith(signature)
    assert b"/Type3" not in path.read_bytes()
    path.write_bytes(signature + b" a paper")
    with pytest.raises(InputError, match="not a figure that spkcore wrote"):
        write_figure(path, plot_named_curves("a"))


def test_write_figure_rejects_unknown_suffix(tmp_path):
    with pytest.raises(InputError, match=r"\.pdf, \.svg or \.png"):
        write_figure(tmp_path / "det.jpg", plot_named_curves("a"))


def test_names_are_rendered_literally_despite_user_settings():
    names = ["_first", r"$\bad{$", "<b>a&amp;b</b>", "100%{x}"]
    with matplotlib.rc_context({"text.usetex": True}):
        texts = list_svg_texts(plot_named_curves(*names, "bell\x07"))
    assert set(names) <= set(texts)


def test_det_curves_keep_their_data_and_differ_without_color():
    figure = draw_figure(plot_named_curves(*"abcdefgh"))
    curves = [line for line in figure.axes[0].lines if len(line.get_xdata()) == len(DET.miss)]
    assert len({(str(line._unscaled_dash_pattern), line.get_marker()) for line in curves}) == 8
    np.testing.assert_allclose(curves[0].get_ydata(), ndtri(DET.miss.clip(1e-6, 1 - 1e-6)), atol=1e-5)


@pytest.mark.parametrize("dimension", [2, 3])
def test_embedding_has_a_key_for_20_speakers_and_marks_the_selection(dimension):
    speakers = [f"speaker{index:02}" for index in range(20)]
    labels = pd.DataFrame({"id": range(40), "speaker": speakers * 2, "channel": "mic"})
    points = np.random.default_rng(0).normal(size=(40, dimension))
    figure = plot_embeddings(points, labels, selected_rows=[7])
    *groups, ring = figure.data
    assert figure.layout.showlegend
    assert len({(group.marker.symbol, group.marker.color if dimension == 3 else "") for group in groups}) == 20
    assert [*ring.x, *ring.y] == pytest.approx(points[7, :2])
    assert set(speakers) <= set(list_svg_texts(figure))


def test_sweeps_are_vector_graphics_with_their_values():
    rows = [{"n": n, "alpha": alpha, "condition": "mean", "eer": 0.0512 + n / 100} for n in (0, 2) for alpha in (1, 2)]
    sweep = pd.DataFrame(rows)
    assert {"5.12", "7.12", "EER (%)", "Boundary exponent alpha"} <= set(list_svg_texts(plot_sweep(sweep)))
    [line] = draw_figure(plot_sweep(sweep[sweep["alpha"] == 1].drop(columns="alpha"))).axes[0].lines
    np.testing.assert_allclose(line.get_xydata(), [[0, 5.12], [2, 7.12]])
