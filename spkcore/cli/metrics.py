"""`spkcore metrics`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spkcore.cli.options import CostsOption, FigureOption, JsonOption
from spkcore.cli.output import format_table, print_result, print_warnings


def evaluate_scores(
    scores: Annotated[Path, Argument(help="Scores in Kaldi, WeSpeaker, VoxSRC or NIST format.")],
    key: Annotated[Path | None, Argument(help="Labelled trials. Not needed if the scores carry labels.")] = None,
    dcf: CostsOption = "sre08",
    allow_missing: Annotated[bool, Option("--allow-missing", help="Leave out trials with no score.")] = False,
    figure_path: FigureOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compute the EER, DCF and Cllr of any system's scores. They are joined to the key by id."""
    from msgspec.structs import asdict

    from spkcore.io.trial_matching import read_keyed_scores
    from spkcore.metrics.costs import parse_costs
    from spkcore.metrics.detection import Roc
    from spkcore.plots.export import check_figure_path, write_figure

    costs = parse_costs(dcf)
    check_figure_path(figure_path)
    trials = read_keyed_scores(scores, key or scores, allow_missing)
    roc = Roc(trials.scores, trials.is_target)
    metrics = roc.compute_metrics(costs)
    if figure_path:
        from spkcore.plots.scores import LabeledCurve, plot_det_curves

        write_figure(figure_path, plot_det_curves([LabeledCurve(scores.name, roc.compute_det_curve(costs))]))
    print_warnings(trials.notes)
    rows = [
        ("EER", f"{metrics.eer:.2%}", f"{metrics.hull_eer:.2%} on the convex hull"),
        ("minDCF", f"{metrics.min_dcf:.4f}", f"normalised; {metrics.min_dcf_raw:.4g} unnormalised; {costs}"),
        ("Actual DCF", f"{metrics.act_dcf:.4f}", "normalised; only for scores that are log likelihood ratios"),
        ("Cllr", f"{metrics.cllr:.4f}", f"likewise; {metrics.min_cllr:.4f} after ideal calibration"),
        ("Targets", f"{metrics.targets:,}", ""),
        ("Non-targets", f"{metrics.nontargets:,}", ""),
    ]
    if trials.missing_count:
        rows.append(("Left out", f"{trials.missing_count:,}", "trials with no score"))
    result = asdict(metrics) | {"costs": costs, "missing": trials.missing_count, "warnings": trials.notes}
    print_result(result, format_table(["Metric", "Value", "Notes"], rows), as_json)
