"""`spkcore compare --task verification`, the default task."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from spkcore.api import load_model
from spkcore.cli.compare_output import ComparisonOutput
from spkcore.cli.output import show_progress
from spkcore.corpus.built_in import LIBRISPEECH, resolve_built_in_name
from spkcore.experiment import wlda_paper
from spkcore.experiment.export import format_compare_command, write_score_files
from spkcore.experiment.external_scores import (
    COSINE_NAME,
    COSINE_SPEC,
    ExternalScores,
    load_bundled_baseline_scores,
    load_bundled_model_scores,
)
from spkcore.experiment.layout import compute_layout, sample_speakers
from spkcore.experiment.sources import OpenedStudies, StudySource, open_studies
from spkcore.experiment.study import Study
from spkcore.experiment.summary import Summary, summarize_comparison
from spkcore.experiment.sweep import Grid, parse_grid
from spkcore.experiment.systems import ComparedSystem, SystemSpec, contenders, get_by_vector_set, parse_system
from spkcore.io.trials import read_scores
from spkcore.metrics.costs import Costs
from spkcore.system.model import System
from spkcore.utils.errors import InputError
from spkcore.utils.progress import ProgressCallback

if TYPE_CHECKING:
    import plotly.graph_objects as go

PLOTTED_SPEAKER_COUNT = 10
PLOTTED_PAPER_SYSTEM_COUNT = 4  # no projection, LDA and the two weighted LDAs


class VerificationOptions(NamedTuple):
    """The command's options. `spkcore.cli.compare` documents them."""

    source: StudySource
    system_specs: Sequence[str]
    transformer_specs: Sequence[str]
    score_paths: Sequence[str]
    conditions: Sequence[str]
    baseline: str
    sweep_specs: Sequence[str]
    best: bool
    metric: str
    breakdown: str
    costs: Costs
    intervals: bool
    calibrate: bool | None
    model: str | None
    with_model: bool
    baselines: bool
    scores_directory: Path | None


def _is_cosine(spec: str) -> bool:
    return spec.strip().lower() == COSINE_SPEC


def _parse_systems(options: VerificationOptions, grid: Grid) -> list[SystemSpec]:
    """Parse the back ends among the `--system` values. A sweep without any gets one that uses its settings."""
    systems = [parse_system(spec) for spec in options.system_specs if not _is_cosine(spec)]
    if systems or not grid:
        return systems
    if "alpha" in grid or "neighbors" in grid:
        return [parse_system("fishervoice")]
    return [parse_system("wlda" if "n" in grid else "lda")]


def _score_with_models(
    options: VerificationOptions, opened: OpenedStudies, load_system: Callable[[], System], progress: ProgressCallback
) -> list[ExternalScores]:
    """List the baselines and the model that the options add. On the bundled trials, their scores are stored."""
    source = options.source
    study = get_by_vector_set(opened.studies, "")
    is_librispeech = resolve_built_in_name(source.corpus) == LIBRISPEECH
    has_bundled_trials = is_librispeech and not (source.trials or source.by or source.folds)
    systems = []
    if options.baselines and has_bundled_trials:
        systems += load_bundled_baseline_scores()
    elif options.baselines and opened.recordings:
        from spkcore.experiment.baselines import score_baselines

        systems += score_baselines(opened.recordings, study, progress)
    elif options.baselines:
        raise InputError("The baselines are trained on audio, and this corpus holds vectors.")
    is_bundled_model = options.model == "bundled" or (options.with_model and not options.model)
    if is_bundled_model and has_bundled_trials:
        systems += load_bundled_model_scores()
    elif is_bundled_model or options.model:
        name = "Bundled model" if is_bundled_model else f"Model {Path(str(options.model)).name}"
        systems.append(ExternalScores.from_model(name, load_system(), opened.test_sets, study))
    return systems


def _plot_det(summary: Summary) -> "go.Figure":
    from spkcore.plots.comparison import plot_comparison_det

    comparison = summary.comparison
    paper_names = [system.name for system in wlda_paper.build_paper_systems()]
    names = comparison.names
    if names[: len(paper_names)] == paper_names:
        names = [*list(wlda_paper.PAPER_CONFIGS)[:PLOTTED_PAPER_SYSTEM_COUNT], *names[len(paper_names) :]]
    return plot_comparison_det(comparison, system_names=names)


def _plot_sweep(summary: Summary, metric: str) -> "go.Figure":
    from spkcore.plots.comparison import plot_sweep

    return plot_sweep(summary.sweep, metric, method=summary.comparison.systems[0].family)


def _plot_embeddings(study: Study, system: ComparedSystem) -> "go.Figure":
    """Plot some test speakers' vectors after the projection of `system`, coloured by the study's label."""
    from spkcore.plots.embedding import plot_embeddings

    sample = sample_speakers(study.unseen, PLOTTED_SPEAKER_COUNT)
    vectors = study.fit_backend(system.config).project_vectors(sample.vectors) if system.config else sample.vectors
    color_column = study.by if study.by in sample.labels else "speaker"
    return plot_embeddings(compute_layout(vectors, "PCA", 2), sample.labels, color_column)


def build_summary_output(summary: Summary, command: str, metric: str = "eer") -> ComparisonOutput:
    """Prepare every output of a summary. `command` reproduces it."""
    figure_builders = {"--figure": partial(_plot_det, summary)}
    if summary.sweep is not None:
        figure_builders["--sweep-figure"] = partial(_plot_sweep, summary, metric)

    def render_report() -> str:
        from spkcore.plots.report import render_comparison_report

        return render_comparison_report(
            summary.comparison,
            summary.baseline,
            command=command,
            findings=summary.findings,
            tables=summary.tables,
            figures={} if summary.sweep is None else {"Sweep": _plot_sweep(summary, metric)},
        )

    return ComparisonOutput(
        summary.to_dict(), summary.tables, summary.findings, summary.build_csv_table, render_report, figure_builders
    )


def _format_command(options: VerificationOptions, summary: Summary, systems: Sequence[SystemSpec], grid: Grid) -> str:
    external_names = [name for name in summary.comparison.names if name in (COSINE_NAME, *options.score_paths)]
    source_options = options.source._asdict()
    return format_compare_command(
        source_options.pop("corpus"),
        [*contenders(systems), *map(ComparedSystem, external_names)],
        conditions=options.conditions,
        costs=options.costs,
        baseline=summary.baseline if systems else options.baseline,
        grid=grid,
        best=options.best,
        metric=None if options.metric == "eer" else options.metric,
        breakdown=options.breakdown,
        calibrate=options.calibrate,
        intervals=options.intervals,
        model=options.model,
        with_model=options.with_model or None,  # These flags have no --no- form, and None omits an option.
        baselines=options.baselines or None,
        transformer=options.transformer_specs,
        **source_options,
    )


def run_verification(options: VerificationOptions) -> ComparisonOutput:
    """Run the comparison or sweep, and write the score files if `options.scores_directory` is set."""
    source = options.source
    grid = parse_grid(options.sweep_specs)
    if options.best and not grid:
        raise InputError("--best needs --sweep, to say which settings to choose among.")
    if options.baselines and (source.trials or source.folds or source.by):
        raise InputError("--baselines takes a corpus's own split and channels: omit --trials, --folds and --by.")
    systems = _parse_systems(options, grid)
    external_scores = [
        ExternalScores.from_table(path, read_scores(Path(path))) for path in dict.fromkeys(options.score_paths)
    ]
    load_system = cache(partial(load_model, options.model))
    with show_progress() as progress:
        vector_set_names = [system.vector_set_name for system in systems]
        opened = open_studies(
            source, vector_set_names, load_system, options.with_model or bool(options.model), progress
        )
        is_trainable = get_by_vector_set(opened.studies, "").is_trainable
        if systems and not is_trainable:
            raise InputError(
                "There are no labelled training vectors outside the trials, so only `--system cosine` can be scored: "
                "give a training corpus, with --labels if it names no speakers."
            )
        if any(map(_is_cosine, options.system_specs)) or not is_trainable:
            external_scores.insert(0, ExternalScores.from_cosine())
        elif not systems and (external_scores or options.with_model or options.baselines):
            systems = [parse_system("lda")]
        use_paper_systems = not (systems or external_scores)
        external_scores += _score_with_models(options, opened, load_system, progress)
        starts_with_cosine = any(map(_is_cosine, options.system_specs[:1]))
        summary = summarize_comparison(
            opened.studies,
            None if use_paper_systems else systems,
            external_scores,
            corpus=source.test or source.corpus or "the bundled corpus",
            baseline=options.baseline or (COSINE_NAME if starts_with_cosine else ""),
            grid=grid,
            best=options.best,
            intervals=options.intervals,
            calibrate=options.calibrate,
            conditions=options.conditions,
            costs=options.costs,
            metric=options.metric,
            breakdown_column=options.breakdown,
            progress=progress,
        )
    if options.scores_directory:
        write_score_files(options.scores_directory, opened.studies, summary.comparison)
    output = build_summary_output(summary, _format_command(options, summary, systems, grid), options.metric)
    first_system = summary.comparison.systems[0]
    first_study = get_by_vector_set(opened.studies, first_system.vector_set_name)
    embedding_figure = {"--embedding-figure": partial(_plot_embeddings, first_study, first_system)}
    return output._replace(figure_builders={**output.figure_builders, **embedding_figure})
