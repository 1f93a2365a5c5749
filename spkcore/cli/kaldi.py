"""`spkcore kaldi`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spkcore.cli.options import OUTPUT, JsonOption
from spkcore.cli.output import print_result, print_warnings
from spkcore.storage import file_kinds
from spkcore.storage.outputs import check_output
from spkcore.utils.limits import MAX_DIMENSIONS


def convert_kaldi_backend(
    source: Annotated[Path, Argument(help="A directory with plda, and any mean.vec and transform.mat; or a model.")],
    output_path: Annotated[Path, Option("--output", "-o", help="The model file or the directory to write."), OUTPUT],
    frontend: Annotated[
        str | None, Option(help="For a fused model, export the back end that takes this front end.")
    ] = None,
    input_dimension: Annotated[
        int | None,
        Option(
            "--dimension", min=1, max=MAX_DIMENSIONS, help="The vectors' dimension, for a directory with no mean.vec."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Import or export a Kaldi back end. A directory becomes a model, and a model becomes a directory."""
    from spkcore.api import load_model
    from spkcore.storage.archive import save_record
    from spkcore.system.kaldi import export_system, import_system

    notices: Sequence[str]
    if source.is_dir() or source.name == "plda":
        check_output(output_path, file_kinds.MODEL)
        system = import_system(source if source.is_dir() else source.parent, input_dimension)
        save_record(output_path, system)
        notices = system.notes
    else:
        notices = export_system(output_path, load_model(str(source)), frontend)
    print_warnings(notices)
    print_result({"output": str(output_path), "warnings": notices}, f"Wrote {output_path}.", as_json)
