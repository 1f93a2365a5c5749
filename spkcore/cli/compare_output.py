"""The printed and exported results that both tasks of `spkcore compare` share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from spkcore.cli.output import format_dataframe, print_result, print_warnings
from spkcore.storage import file_kinds
from spkcore.storage.outputs import check_output, write_bytes_output
from spkcore.utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from spkcore.experiment.tables import TableTitle

OPTION_BY_SUFFIX = {
    **dict.fromkeys([".html", ".htm"], "--report"),
    **dict.fromkeys([".csv", ".tsv"], "--csv"),
    **dict.fromkeys([".pdf", ".svg", ".png"], "--figure"),
    **dict.fromkeys([".xlsx", ".xls", ".docx", ".json", ".parquet", ".md", ".jpg", ".jpeg", ".eps", ".zip"], ""),
    ".tex": "--latex",
}
FORMAT_BY_OPTION = {"--report": "HTML", "--csv": "CSV", "--latex": "LaTeX"}


def _check_suffix(option_name: str, path: Path | None) -> None:
    """Refuse a name whose suffix promises another format than the option writes."""
    if path and (other_option := OPTION_BY_SUFFIX.get(path.suffix.lower(), option_name)) != option_name:
        advice = f": use {other_option} for that format" if other_option else ""
        raise InputError(
            f"{option_name} writes {FORMAT_BY_OPTION[option_name]}, so it cannot write {path.name}{advice}."
        )


class OutputOptions(NamedTuple):
    """The destinations of a comparison. A path of None disables that export."""

    report_path: Path | None
    csv_path: Path | None
    latex_path: Path | None
    figure_paths: Mapping[str, Path]  # by option name
    as_json: bool

    def check_paths(self) -> None:
        """Raise `InputError` for an unwritable path, so that it is found before the comparison runs."""
        check_output(self.report_path, file_kinds.REPORT)
        check_output(self.csv_path, file_kinds.RESULT_TABLE)
        check_output(self.latex_path, file_kinds.LATEX_TABLE)
        _check_suffix("--report", self.report_path)
        _check_suffix("--csv", self.csv_path)
        _check_suffix("--latex", self.latex_path)
        for path in self.figure_paths.values():
            from spkcore.plots.export import check_figure_path

            check_figure_path(path)


class ComparisonOutput(NamedTuple):
    """A comparison in every output form. The callables run only if their export is requested."""

    json_result: dict[str, Any]
    tables: Mapping["TableTitle", "pd.DataFrame"]
    findings: Sequence[str]
    build_csv_table: Callable[[], "pd.DataFrame"]
    render_report: Callable[[], str]
    figure_builders: Mapping[str, Callable[[], "go.Figure"]] = {}  # by option name
    prints_notes: bool = True  # False for an overview of several results, of which the notes describe only one


def write_comparison(output: ComparisonOutput, options: OutputOptions) -> None:
    """Write the requested files, then print the notes, and the tables and findings or the JSON object."""
    from spkcore.experiment.export import format_latex_tables
    from spkcore.io.csv_export import write_csv

    notes = output.json_result["notes"]
    for option_name, path in options.figure_paths.items():
        from spkcore.plots.export import write_figure

        if option_name not in output.figure_builders:
            raise InputError(f"This comparison has no plot for {option_name}.")
        write_figure(path, output.figure_builders[option_name]())
    if options.report_path:
        write_bytes_output(options.report_path, output.render_report().encode(), file_kinds.REPORT)
    if options.csv_path:
        write_csv(options.csv_path, output.build_csv_table())
    if options.latex_path:
        latex = format_latex_tables(output.tables, notes)
        write_bytes_output(options.latex_path, latex.encode(), file_kinds.LATEX_TABLE)
    if output.prints_notes:
        print_warnings(note for note in notes if note not in output.findings)
    sections = [f"{title}\n{format_dataframe(table)}" for title, table in output.tables.items()]
    sections.append("\n".join(output.findings))
    print_result(output.json_result, "\n\n".join(sections).rstrip(), options.as_json)
