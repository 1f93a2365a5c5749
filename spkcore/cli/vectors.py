"""`spkcore embed` and `spkcore convert`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from spkcore.cli.options import (
    CorpusArgument,
    JsonOption,
    LabelsOption,
    MinSpeechOption,
    ModelOption,
    OutputOption,
    PathPatternOption,
    SchedulerOption,
    SpeakerLevelOption,
)
from spkcore.cli.output import print_result, print_warnings, show_progress

if TYPE_CHECKING:
    from spkcore.types.vector_set import VectorSet


def _write_and_report(vector_set: "VectorSet", output_path: Path, as_json: bool) -> None:
    from spkcore.io.embeddings import write_vectors

    write_vectors(output_path, vector_set)
    print_warnings(vector_set.notes)
    vector_count, dimension = vector_set.vectors.shape
    result = {
        "vectors": vector_count,
        "dimensions": dimension,
        "frontend": vector_set.frontend,
        "warnings": vector_set.notes,
    }
    print_result(result, f"Wrote {vector_count:,} vectors of {dimension:,} dimensions to {output_path}.", as_json)


def embed_corpus(
    corpus: CorpusArgument,
    output_path: OutputOption,
    frontend: Annotated[
        str, Option(help="Write one front end's vectors, such as ivector. Default: all, concatenated.")
    ] = "",
    model: ModelOption = None,
    min_speech_duration: MinSpeechOption = 1.0,
    speaker_level: SpeakerLevelOption = None,
    path_pattern: PathPatternOption = None,
    scheduler_address: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write one vector for each recording. The output's suffix selects the format."""
    from spkcore.api import load_model
    from spkcore.corpus.read import read_recordings
    from spkcore.io.embeddings import check_vector_output
    from spkcore.io.skipped_list import check_skipped_list_output, write_skipped_ids
    from spkcore.system.extraction import extract_frontend_vectors, extract_vectors
    from spkcore.utils.parallel import connect_cluster

    check_vector_output(output_path)
    check_skipped_list_output(output_path)
    system = load_model(model)
    recordings = read_recordings(corpus, speaker_level=speaker_level, path_pattern=path_pattern)
    with connect_cluster(scheduler_address), show_progress() as progress:
        if frontend:
            vector_set = extract_frontend_vectors(system, recordings, [frontend], (), progress, min_speech_duration)[
                frontend
            ]
        else:
            vector_set = extract_vectors(system, recordings, (), progress, min_speech_duration)
    _write_and_report(vector_set, output_path, as_json)
    ids = recordings.labels["id"]
    write_skipped_ids(output_path, ids[~ids.isin(vector_set.labels["id"])].tolist())


def convert_vectors(
    vectors: Annotated[Path, Argument(help="Vectors as .spk, .ark, .scp, .npz, .npy, .parquet, .csv or .tsv.")],
    output_path: OutputOption,
    labels_path: LabelsOption = None,
    speaker_level: SpeakerLevelOption = None,
    path_pattern: PathPatternOption = None,
    as_json: JsonOption = False,
) -> None:
    """Convert vectors to another format. The output's suffix selects it."""
    from spkcore.corpus.read import read_corpus
    from spkcore.io.embeddings import check_vector_output
    from spkcore.types.vector_set import VectorSet
    from spkcore.utils.errors import InputError

    check_vector_output(output_path)
    vector_set = read_corpus(vectors, labels=labels_path, speaker_level=speaker_level, path_pattern=path_pattern)
    if not isinstance(vector_set, VectorSet):
        raise InputError(f"{vectors.name} holds recordings: `spkcore embed` turns them into vectors.")
    _write_and_report(vector_set, output_path, as_json)
