"""`spkcore score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spkcore.cli.options import JsonOption, MinSpeechOption, ModelOption, OutputOption, SchedulerOption
from spkcore.cli.output import print_result, print_warnings, show_progress
from spkcore.storage import file_kinds
from spkcore.storage.outputs import check_output
from spkcore.utils.errors import InputError


def score_trials(
    trials: Annotated[Path, Argument(help="Lines of `enrol test`, with or without labels.")],
    output_path: OutputOption,
    audio_directory: Annotated[
        Path | None, Option("--root", help="The directory that holds the recordings that the list names.")
    ] = None,
    vectors_path: Annotated[
        Path | None, Option("--vectors", help="A file of vectors with the ids that the list names.")
    ] = None,
    enrollments_path: Annotated[
        Path | None, Option("--enrolments", help="Each enrolment's recordings: a spk2utt file or NIST's table.")
    ] = None,
    model: ModelOption = None,
    use_cosine: Annotated[
        bool, Option("--cosine", help="Score vectors by their cosine. It is the default for another toolkit's.")
    ] = False,
    min_speech_duration: MinSpeechOption = 1.0,
    scheduler_address: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a trial list, and write lines of `enrol test score`."""
    from spkcore.api import load_model
    from spkcore.io.embeddings import read_vectors
    from spkcore.io.skipped_list import read_skipped_ids
    from spkcore.io.trials import read_enrollments, read_trials, write_scores
    from spkcore.system.trial_lists import are_foreign_embeddings, score_recording_trials, score_vector_trials
    from spkcore.utils.parallel import connect_cluster

    source_path = audio_directory or vectors_path
    if source_path is None or (audio_directory and vectors_path):
        raise InputError("Give either --root, for a list of recordings, or --vectors, for a list of ids.")
    check_output(output_path, file_kinds.SCORES)
    if use_cosine and (audio_directory or model):
        raise InputError("--cosine scores --vectors, and takes neither --root nor --model.")
    trial_list = read_trials(trials, keep_further=False)
    enrollments = read_enrollments(enrollments_path) if enrollments_path else None
    if audio_directory:
        with connect_cluster(scheduler_address), show_progress() as progress:
            scored = score_recording_trials(
                load_model(model), trial_list, enrollments, audio_directory, min_speech_duration, progress
            )
    else:
        system = None if use_cosine else load_model(model)
        vector_set = read_vectors(source_path)
        if system and model is None and are_foreign_embeddings(system, vector_set):
            system = None
        skipped_ids = read_skipped_ids(source_path)
        scored = score_vector_trials(system, trial_list, enrollments, vector_set, source_path.name, skipped_ids)
    print_warnings(scored.notes)
    write_scores(output_path, trial_list, scored.scores)
    result = {
        "trials": len(trial_list),
        "scores": str(output_path),
        "warnings": scored.notes,
        "unusable_recordings": scored.unusable_ids,
        "trials_without_speech": scored.unscored_count,
    }
    print_result(result, f"Wrote {len(trial_list):,} scores to {output_path}.", as_json)
