"""`spkcore compare --trials KEY --scores A --scores B`: the comparison of score files alone."""

from collections.abc import Sequence
from pathlib import Path

from spkcore.cli.compare_output import ComparisonOutput
from spkcore.cli.compare_verification import VerificationOptions, build_summary_output
from spkcore.cli.output import show_progress
from spkcore.experiment.export import format_compare_command
from spkcore.experiment.score_files import read_scored_key, summarize_scored_key
from spkcore.experiment.systems import ComparedSystem


def run_score_comparison(
    key_path: Path, options: VerificationOptions, columns: Sequence[str], speakers_path: Path | None
) -> ComparisonOutput:
    """Compare the score files on the trials of the key, pooled and by each of `columns`."""
    labels_path = options.source.labels
    scored_key = read_scored_key(key_path, options.score_paths, labels_path, speakers_path)
    with show_progress() as progress:
        summary = summarize_scored_key(
            scored_key,
            baseline=options.baseline,
            by=columns,
            costs=options.costs,
            intervals=options.intervals,
            progress=progress,
        )
    command = format_compare_command(
        systems=list(map(ComparedSystem, options.score_paths)),
        costs=options.costs,
        baseline=options.baseline,
        trials=key_path,
        labels=labels_path,
        speakers=speakers_path,
        by=columns,
        intervals=options.intervals,
    )
    findings = (
        summary.findings if options.metric == "eer" else summary.comparison.verdicts(summary.baseline, options.metric)
    )
    return build_summary_output(summary._replace(findings=findings), command)
