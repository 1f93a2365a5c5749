"""`spkcore calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spkcore.cli.options import CostsOption, JsonOption, OutputOption
from spkcore.cli.output import format_table, print_result, print_warnings
from spkcore.storage import file_kinds
from spkcore.storage.outputs import check_output
from spkcore.utils.errors import InputError


def _fit_fusion(
    score_paths: list[Path], key_path: Path, output_path: Path, prior: float, dcf: str, as_json: bool
) -> None:
    from spkcore.calibration.fusion import ScoreFusion, fit_score_fusion
    from spkcore.experiment.score_calibration import check_fusion, evaluate_fusion
    from spkcore.io.score_files import read_key_and_scores
    from spkcore.metrics.costs import parse_costs
    from spkcore.storage.archive import save_record

    costs = parse_costs(dcf)
    check_output(output_path, file_kinds.build_record_kind(ScoreFusion.KIND, "a calibration"))
    key, scores, notes = read_key_and_scores(key_path, score_paths)
    is_target = key["target"].to_numpy()
    fusion = fit_score_fusion(scores, is_target, prior)
    table = evaluate_fusion(fusion, scores, is_target, costs)
    notes += check_fusion(table)
    save_record(output_path, fusion)
    print_warnings(notes)
    weights = [*(f"{weight:.4g}" for weight in fusion.weights), f"offset {fusion.offset:+.4g}"]
    rows = [
        [
            row.system,
            weight,
            f"{row.eer:.2%}",
            *(f"{x:.4f}" for x in (row.min_dcf, row.act_dcf, row.cllr, row.min_cllr)),
        ]
        for row, weight in zip(table.itertuples(), weights, strict=True)
    ]
    text = format_table(["Scores", "Weight", "EER", "minDCF", "Actual DCF", "Cllr", "minCllr"], rows)
    result = {
        "output": str(output_path),
        "weights": dict(zip(fusion.names, fusion.weights, strict=True)),
        "offset": fusion.offset,
        "prior": prior,
        "costs": costs,
        "results": table.to_dict("records"),
        "warnings": notes,
    }
    print_result(result, f"{text}\nDCF is normalised; {costs}.\nWrote {output_path}.", as_json)


def _apply_fusion(score_paths: list[Path], fusion_path: Path, output_path: Path, as_json: bool) -> None:
    from spkcore.calibration.fusion import ScoreFusion
    from spkcore.experiment.score_calibration import apply_score_fusion
    from spkcore.io.trials import write_scores
    from spkcore.storage.archive import load_record

    check_output(output_path, file_kinds.SCORES)
    fusion = load_record(fusion_path, ScoreFusion)
    trials, llrs, names = apply_score_fusion(fusion, score_paths)
    write_scores(output_path, trials, llrs)
    rows = [
        [name, fitted, f"{weight:.4g}"]
        for name, fitted, weight in zip(names, fusion.names, fusion.weights, strict=True)
    ]
    text = format_table(["Scores", "Fitted on", "Weight"], rows)
    result = {"output": str(output_path), "trials": len(llrs), "weights": dict(zip(names, fusion.weights, strict=True))}
    print_result(result, f"{text}\nWrote {len(llrs):,} log likelihood ratios to {output_path}.", as_json)


def calibrate_scores(
    score_paths: Annotated[list[Path], Argument(metavar="SCORES...", help="One score file, or several to fuse.")],
    output_path: OutputOption,
    key_path: Annotated[Path | None, Option("--key", help="Fit on these labelled development trials.")] = None,
    fusion_path: Annotated[Path | None, Option("--apply", help="Apply this file, which --key wrote.")] = None,
    prior: Annotated[float | None, Option(help="The weight of the target trials in the fit. Default: 0.5.")] = None,
    dcf: CostsOption = "sre08",
    as_json: JsonOption = False,
) -> None:
    """Calibrate or fuse any systems' scores. --key fits and saves the mapping, and --apply writes its ratios."""
    if key_path and not fusion_path:
        _fit_fusion(score_paths, key_path, output_path, 0.5 if prior is None else prior, dcf, as_json)
    elif fusion_path and not key_path:
        if prior is not None:
            raise InputError("--prior is a setting of the fit, so it needs --key and not --apply.")
        _apply_fusion(score_paths, fusion_path, output_path, as_json)
    else:
        raise InputError("Give either --key KEY, to fit a calibration, or --apply FILE, to apply one.")
