"""The options of `spkcore compare`. Each task has its own module, imported on demand."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spkcore.cli.compare_output import OutputOptions, write_comparison
from spkcore.cli.options import (
    OUTPUT,
    CostsOption,
    FigureOption,
    JsonOption,
    LabelsOption,
    PathPatternOption,
    SchedulerOption,
    SpeakerLevelOption,
)
from spkcore.utils.errors import InputError

RepeatedText = list[str] | None
PROTOCOL_PANEL = "Trials and conditions"


class Task(StrEnum):
    VERIFICATION = "verification"
    IDENTIFICATION = "identification"


class Metric(StrEnum):
    EER = "eer"
    MIN_DCF = "min_dcf"


def _refuse_options(values_by_name: Mapping[str, object], context: str) -> None:
    """Refuse any option that was given, since it would have no effect in `context`."""
    for option_name, value in values_by_name.items():
        if value:
            raise InputError(f"{option_name} does not apply to {context}.")


def _register_transformer(spec: str) -> None:
    from spkcore.projection.custom import register_projection

    key, _, reference = spec.partition("=")
    if not reference:
        raise InputError(f"--transformer must have the form KEY=MODULE:NAME, got {spec!r}.")
    register_projection(key.lower(), reference)


def compare_systems(
    corpus: Annotated[
        str,
        Argument(
            help='Recordings, vectors, "PATH,sample" or a built-in corpus: librispeech (the default), digits, actors, '
            "learners, pooled or synthetic."
        ),
    ] = "",
    task: Annotated[Task, Option(help="Identification gives the Fishervoice paper's table.")] = Task.VERIFICATION,
    system_specs: Annotated[
        RepeatedText,
        Option("--system", help="A system, such as wlda,n=2, or `cosine`, which is untrained. Repeatable."),
    ] = None,
    transformer_specs: Annotated[
        RepeatedText,
        Option(
            "--transformer",
            metavar="KEY=MODULE:NAME",
            help="Import a scikit-learn transformer as the projection KEY, for use in --system. Repeatable.",
        ),
    ] = None,
    score_paths: Annotated[
        RepeatedText, Option("--scores", help="Another toolkit's score file for the same trials. Repeatable.")
    ] = None,
    test: Annotated[
        str | None, Option(help="The recordings or vectors that --trials names.", rich_help_panel=PROTOCOL_PANEL)
    ] = None,
    test_labels_path: Annotated[
        Path | None, Option("--test-labels", help="Labels for the vectors of --test.", rich_help_panel=PROTOCOL_PANEL)
    ] = None,
    key_path: Annotated[
        Path | None,
        Option(
            "--trials",
            metavar="KEY",
            help="The labelled trials to score. With --scores and no corpus, the score files alone are compared.",
            rich_help_panel=PROTOCOL_PANEL,
        ),
    ] = None,
    enrollments_path: Annotated[
        Path | None,
        Option(
            "--enrolments",
            help="Each enrolment's recordings: a spk2utt file or NIST's table.",
            rich_help_panel=PROTOCOL_PANEL,
        ),
    ] = None,
    columns: Annotated[
        RepeatedText,
        Option(
            "--by",
            metavar="COLUMN",
            help="The label, or column of the key, that defines the conditions. Repeatable for score files alone.",
            rich_help_panel=PROTOCOL_PANEL,
        ),
    ] = None,
    conditions: Annotated[
        RepeatedText,
        Option(
            "--condition",
            help="A condition, such as mic-tel, or neutral:sad with --by. Repeatable.",
            rich_help_panel=PROTOCOL_PANEL,
        ),
    ] = None,
    fold_count: Annotated[
        int | None,
        Option("--folds", min=2, help="Test every speaker, by cross-validation.", rich_help_panel=PROTOCOL_PANEL),
    ] = None,
    breakdown: Annotated[
        str, Option(metavar="COLUMN", help="Add the error rates by a label.", rich_help_panel=PROTOCOL_PANEL)
    ] = "",
    speakers_path: Annotated[
        Path | None,
        Option(
            "--speakers", help="For score files alone: a table of speakers, for --by.", rich_help_panel=PROTOCOL_PANEL
        ),
    ] = None,
    min_speech_duration: Annotated[
        float | None,
        Option("--min-speech", metavar="SECONDS", help="The shortest usable speech in a recording. Default: 1."),
    ] = None,
    baseline: Annotated[str, Option(help="The position or the name of the system to test the others against.")] = "",
    sweep_specs: Annotated[
        RepeatedText, Option("--sweep", help="A setting of the first system to sweep: n, or n=0,2,4. Up to two.")
    ] = None,
    best: Annotated[bool, Option("--best", help="Choose from the sweep by cross-validation.")] = False,
    metric: Annotated[Metric, Option(help="The metric of the verdicts, the sweep and --best.")] = Metric.EER,
    dcf: CostsOption = "sre08",
    intervals: Annotated[bool, Option(help="Give 95% intervals from a bootstrap over speakers.")] = True,
    calibrate: Annotated[bool | None, Option(help="Give actual DCF and Cllr. The default with --system.")] = None,
    labels_path: LabelsOption = None,
    speaker_level: SpeakerLevelOption = None,
    path_pattern: PathPatternOption = None,
    model: Annotated[
        str | None,
        Option(metavar="MODEL", help="A model's file or name, to add as a system. It also embeds recordings."),
    ] = None,
    with_model: Annotated[bool, Option("--with-model", help="Add the bundled model as a system.")] = False,
    baselines: Annotated[bool, Option("--baselines", help="Add GMM-UBM, JFA and the SVM with NAP.")] = False,
    report_path: Annotated[Path | None, Option("--report", help="Write a self-contained HTML report."), OUTPUT] = None,
    csv_path: Annotated[Path | None, Option("--csv", help="Write the results, or the sweep, as CSV."), OUTPUT] = None,
    latex_path: Annotated[Path | None, Option("--latex", help="Write the tables as LaTeX."), OUTPUT] = None,
    scores_directory: Annotated[
        Path | None, Option("--save-scores", help="Write the key and each system's scores into a directory."), OUTPUT
    ] = None,
    figure_path: FigureOption = None,
    sweep_figure_path: Annotated[
        Path | None, Option("--sweep-figure", help="Write the plot of the sweep as PDF, SVG or PNG."), OUTPUT
    ] = None,
    embedding_figure_path: Annotated[
        Path | None,
        Option("--embedding-figure", help="Write the first system's plot of test vectors, coloured by --by."),
        OUTPUT,
    ] = None,
    scheduler_address: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare systems on a corpus. With no --system, print the tables of the weighted-LDA paper."""
    from spkcore.cli.compare_verification import VerificationOptions, run_verification
    from spkcore.experiment.sources import StudySource
    from spkcore.metrics.costs import parse_costs
    from spkcore.utils.parallel import connect_cluster

    figure_paths = {
        "--figure": figure_path,
        "--sweep-figure": sweep_figure_path,
        "--embedding-figure": embedding_figure_path,
    }
    requested_figures = {option_name: path for option_name, path in figure_paths.items() if path}
    output_options = OutputOptions(report_path, csv_path, latex_path, requested_figures, as_json)
    output_options.check_paths()
    for spec in transformer_specs or ():
        _register_transformer(spec)
    source = StudySource(
        corpus=corpus,
        labels=labels_path,
        speaker_level=speaker_level,
        path_pattern=path_pattern,
        test=test,
        test_labels=test_labels_path,
        trials=key_path,
        enrolments=enrollments_path,
        by=columns[0] if columns else None,
        folds=fold_count,
        min_speech=min_speech_duration,
    )
    options = VerificationOptions(
        source=source,
        system_specs=system_specs or (),
        transformer_specs=transformer_specs or (),
        score_paths=score_paths or (),
        conditions=conditions or (),
        baseline=baseline,
        sweep_specs=sweep_specs or (),
        best=best,
        metric=metric.value,
        breakdown=breakdown,
        costs=parse_costs(dcf),
        intervals=intervals,
        calibrate=calibrate,
        model=model,
        with_model=with_model,
        baselines=baselines,
        scores_directory=scores_directory,
    )
    study_options = {
        "--test": test,
        "--test-labels": test_labels_path,
        "--enrolments": enrollments_path,
        "--condition": conditions,
        "--folds": fold_count,
        "--breakdown": breakdown,
        "--min-speech": min_speech_duration,
        "--sweep": sweep_specs,
        "--best": best,
        "--model": model,
        "--with-model": with_model,
        "--baselines": baselines,
        "--save-scores": scores_directory,
        "--embedding-figure": embedding_figure_path,
    }
    with connect_cluster(scheduler_address):
        if task is Task.IDENTIFICATION:
            from spkcore.cli.compare_identification import run_identification

            trial_options = {"--trials": key_path, "--scores": score_paths, "--by": columns, "--baseline": baseline}
            _refuse_options(study_options | trial_options | {"--speakers": speakers_path}, "identification")
            output = run_identification(source, options.system_specs)
        elif key_path and score_paths and not (corpus or test or system_specs):
            from spkcore.cli.compare_scores import run_score_comparison

            _refuse_options(study_options, "a comparison of score files alone")
            output = run_score_comparison(key_path, options, columns or (), speakers_path)
        else:
            _refuse_options({"--speakers": speakers_path, "A second --by": (columns or [])[1:]}, "a corpus")
            _refuse_options({"--sweep-figure": sweep_figure_path and not sweep_specs}, "a comparison without --sweep")
            output = run_verification(options)
    write_comparison(output, output_options)
