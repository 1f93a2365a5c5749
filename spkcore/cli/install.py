"""`spkcore install`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spkcore.cli.options import JsonOption, PathPatternOption, SchedulerOption, SpeakerLevelOption
from spkcore.cli.output import print_result, print_warnings, show_progress


def install_pretrained_model(
    source: Annotated[
        str, Argument(help="wespeaker, or an .onnx file, a directory or a repository (OWNER/NAME) of huggingface.co.")
    ],
    name: Annotated[str | None, Option(help="The model's name for --model. Default: that of the source.")] = None,
    file_name: Annotated[
        str | None, Option("--file", help="The network to take from a directory or repository that has several.")
    ] = None,
    corpus_path: Annotated[
        Path | None, Option("--corpus", help="Labelled recordings to calibrate on. Default: download LibriSpeech.")
    ] = None,
    quantize: Annotated[
        bool, Option(help="Run the 2-D convolutions in 8 bits, if that barely changes the embeddings.")
    ] = True,
    speaker_level: SpeakerLevelOption = None,
    path_pattern: PathPatternOption = None,
    scheduler_address: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Download, calibrate and check a pretrained model. Verify, `verify` and `identify` then use it."""
    from msgspec import to_builtins

    from spkcore.corpus.read import read_recordings
    from spkcore.utils.parallel import connect_cluster
    from spkcore.utils.paths import get_workspace_directory
    from spkcore.workspace.installation import install_model
    from spkcore.workspace.workspace import Workspace

    models = Workspace(get_workspace_directory()).models
    corpus = None
    if corpus_path:
        corpus = read_recordings(corpus_path, speaker_level=speaker_level, path_pattern=path_pattern)
    with connect_cluster(scheduler_address), show_progress() as progress:
        entry, installation = install_model(
            models, source, progress, name=name, file_name=file_name, corpus=corpus, quantize=quantize
        )
    print_warnings(entry.metadata.notes)
    result = {"model": entry.name, **to_builtins(installation), "warnings": entry.metadata.notes}
    text = (
        f"Installed {entry.name}: {installation.describe_check()}.\n"
        "The Verify page, `spkcore verify` and `spkcore identify` now use it. `--model bundled` overrides that."
    )
    print_result(result, text, as_json)
