"""`spkcore inspect` and `spkcore download`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from spkcore.cli.options import (
    CorpusArgument,
    JsonOption,
    LabelsOption,
    MinSpeechOption,
    ModelOption,
    PathPatternOption,
    SpeakerLevelOption,
)
from spkcore.cli.output import format_dataframe, print_result, print_warnings, show_progress

if TYPE_CHECKING:
    import pandas as pd


def _format_section(json_key: str, table: "pd.DataFrame") -> str:
    title = json_key.replace("_", " ").capitalize()
    if len(table) == 0:
        return f"{title}: none"
    return f"{title}:\n{format_dataframe(table.dropna(axis=1, how='all').round(2))}"


def describe_corpus(
    corpus: CorpusArgument,
    labels_path: LabelsOption = None,
    speaker_level: SpeakerLevelOption = None,
    path_pattern: PathPatternOption = None,
    min_speech_duration: MinSpeechOption = 1.0,
    max_checked_count: Annotated[
        int,
        Option("--check-labels", metavar="N", min=0, help="The most recordings that the model embeds to check labels."),
    ] = 1000,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Summarise and check a corpus. Count speakers and hours, and list unusable, repeated and mislabelled files."""
    from spkcore.corpus.duplicates import find_similar_speakers
    from spkcore.corpus.inspection import summarize_splits
    from spkcore.corpus.mislabels import find_mislabeled_vectors
    from spkcore.corpus.read import read_corpus
    from spkcore.types.corpus import Corpus
    from spkcore.types.labels import list_further_labels

    dataset = read_corpus(corpus, labels=labels_path, speaker_level=speaker_level, path_pattern=path_pattern)
    notes = dataset.notes
    print_warnings(notes)
    properties: dict[str, Any] = {}
    if isinstance(dataset, Corpus):
        from spkcore.api import load_model
        from spkcore.system.label_check import inspect_with_model

        with show_progress() as progress:
            inspection = inspect_with_model(
                load_model(model),
                dataset,
                progress,
                max_checked_count=max_checked_count,
                min_speech_duration=min_speech_duration,
            )
        print_warnings(inspection.notes)
        notes += inspection.notes
        tables = {
            "splits": summarize_splits(inspection.labels),
            "problems": inspection.problems.drop(columns="path"),
            "duplicate_recordings": inspection.duplicates,
            "probably_mislabelled": inspection.mislabeled,
        }
    else:
        properties = {"dimensions": dataset.vectors.shape[1], "frontend": dataset.frontend}
        tables = {
            "splits": summarize_splits(dataset.labels),
            "probable_duplicate_speakers": find_similar_speakers(dataset),
            "probably_mislabelled": find_mislabeled_vectors(dataset),
        }
    further_labels = list_further_labels(dataset.labels)
    result = {**properties, **{key: table.to_dict("records") for key, table in tables.items()}}
    result |= {"further_labels": further_labels, "warnings": notes}
    sections = [f"{key.capitalize()}: {value or 'unknown'}" for key, value in properties.items()]
    if further_labels:
        sections.append(f"Further labels: {', '.join(further_labels)}")
    sections += [_format_section(key, table) for key, table in tables.items()]
    print_result(result, "\n\n".join(sections), as_json)


def download_corpus(
    subset: Annotated[str, Argument(help="dev-clean, dev-other, test-clean, train-clean-100 or train-clean-360.")],
    output_directory: Annotated[
        Path | None, Option("--to", help="The directory to download into. Default: inside the workspace.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Download a subset of LibriSpeech. Verify its checksum, and print its directory."""
    from spkcore.corpus.download import download_librispeech

    with show_progress() as progress:
        corpus_directory = str(download_librispeech(subset, output_directory, progress))
    print_result({"folder": corpus_directory}, corpus_directory, as_json)
