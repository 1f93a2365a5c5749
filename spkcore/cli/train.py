"""`spkcore train` and `spkcore adapt`."""

from typing import Annotated

from typer import Option

from spkcore.cli.options import (
    CorpusArgument,
    JsonOption,
    LabelsOption,
    ModelOption,
    OutputOption,
    PathPatternOption,
    SchedulerOption,
    SpeakerLevelOption,
)
from spkcore.cli.output import format_table, print_result, print_warnings, show_progress
from spkcore.storage import file_kinds
from spkcore.storage.outputs import check_output


def train_model(
    corpus: CorpusArgument,
    output_path: OutputOption,
    recipe_name: Annotated[
        str, Option("--recipe", help="default, best, wespeaker, ivector, wlda-paper, fishervoice-paper or a JSON file.")
    ] = "default",
    system_spec: Annotated[
        str, Option("--system", help="A back end that replaces the recipe's, such as wlda,n=2,scorer=ht-plda.")
    ] = "",
    weights: Annotated[str, Option(help="A file, directory or repository with the recipe's pretrained weights.")] = "",
    seed: Annotated[int | None, Option(min=0, help="The random seed.")] = None,
    min_speech_duration: Annotated[
        float | None, Option("--min-speech", metavar="SECONDS", help="Replaces the recipe's shortest usable speech.")
    ] = None,
    labels_path: LabelsOption = None,
    speaker_level: SpeakerLevelOption = None,
    path_pattern: PathPatternOption = None,
    scheduler_address: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train and calibrate a system on recordings or vectors. An eval split is left out."""
    from msgspec.structs import replace

    from spkcore.corpus.read import read_corpus
    from spkcore.corpus.splits import select_training_rows
    from spkcore.experiment.systems import parse_system
    from spkcore.storage.archive import save_record
    from spkcore.system.recipes import load_recipe
    from spkcore.system.training import train
    from spkcore.utils.parallel import connect_cluster

    recipe = load_recipe(recipe_name)
    if weights:
        recipe = recipe.replace_weights(weights)
    if system_spec:
        recipe = recipe.replace_backend(*parse_system(system_spec))
    if seed is not None:
        recipe = replace(recipe, seed=seed)
    if min_speech_duration is not None:
        recipe = replace(recipe, min_speech_duration=min_speech_duration)
    check_output(output_path, file_kinds.MODEL)
    dataset = read_corpus(corpus, labels=labels_path, speaker_level=speaker_level, path_pattern=path_pattern)
    training_set = select_training_rows(dataset)
    with connect_cluster(scheduler_address), show_progress() as progress:
        system = train(training_set, recipe, progress).system
    save_record(output_path, system)
    print_warnings(system.notes)
    speaker_count = len(system.speakers)
    result = {
        "model": str(output_path),
        "speakers": speaker_count,
        "frontend": system.fingerprint,
        "warnings": system.notes,
    }
    print_result(result, f"Trained on {speaker_count:,} speakers and wrote {output_path}.", as_json)


def adapt_model(
    corpus: CorpusArgument,
    output_path: OutputOption,
    speaker_count: Annotated[
        int | None, Option("--speakers", min=1, help="The approximate number of speakers in an unlabelled corpus.")
    ] = None,
    labels_path: LabelsOption = None,
    speaker_level: SpeakerLevelOption = None,
    path_pattern: PathPatternOption = None,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Adapt a model to your own recordings. With speaker labels it is recalibrated too, and the gain is measured."""
    from spkcore.api import load_model
    from spkcore.corpus.read import read_corpus
    from spkcore.storage.archive import save_record
    from spkcore.system.adaptation import adapt_system

    check_output(output_path, file_kinds.MODEL)
    system = load_model(model)
    adaptation_set = read_corpus(corpus, labels=labels_path, speaker_level=speaker_level, path_pattern=path_pattern)
    with show_progress() as progress:
        adaptation = adapt_system(system, adaptation_set, progress, speaker_count)
    save_record(output_path, adaptation.system)
    print_warnings(adaptation.notes)
    records = adaptation.table.to_dict("records")
    text = f"Wrote {output_path}."
    if records:
        rows = [
            (record["system"], f"{100 * record['eer']:.2f}", f"{record['cllr']:.3f}", f"{record['min_cllr']:.3f}")
            for record in records
        ]
        text = f"{format_table(['System', 'EER (%)', 'Cllr', 'minCllr'], rows)}\n{text}"
    print_result({"model": str(output_path), "results": records, "warnings": adaptation.notes}, text, as_json)
