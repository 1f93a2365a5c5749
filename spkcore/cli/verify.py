"""`spkcore verify`, `spkcore enrol` and `spkcore identify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from spkcore.cli.options import CostsOption, JsonOption, ModelOption
from spkcore.cli.output import format_table, print_result, print_warnings, show_progress
from spkcore.utils.errors import InputError

if TYPE_CHECKING:
    from spkcore.metrics.costs import Costs
    from spkcore.system.inputs import EmbeddedUtterance
    from spkcore.system.model import System
    from spkcore.workspace.enrollments import EnrollmentRepository

MAX_PRINTED_SPEAKERS = 10

ChannelOption = Annotated[
    list[str] | None,
    Option(
        "--channel", metavar="N", help="The channel, from 1, of multichannel files. Give it once, or once per file."
    ),
]
VoiceOption = Annotated[
    list[str] | None,
    Option(
        "--voice",
        metavar="N|main|all",
        help="The voice, from 1, of files with several. `main` is the one with the most speech, and `all` treats the "
        "file as one person. Give it once, or once per file.",
    ),
]


def _parse_choices(option: str, texts: list[str] | None, file_count: int, keywords: tuple[str, ...] = ()) -> list[Any]:
    """Convert an option's one-based numbers or `keywords` to one zero-based index, keyword or None for each file."""
    if not texts:
        return [None] * file_count
    if len(texts) not in (1, file_count):
        raise InputError(f"Give {option} once, or once for each of the {file_count} files.")
    for text in texts:
        if text not in keywords and not (text.isdecimal() and int(text) >= 1):
            raise InputError(f"{option} must be {' or '.join(['a number from 1', *keywords])}, got {text!r}.")
    choices = [text if text in keywords else int(text) - 1 for text in texts]
    return choices * (file_count // len(choices))


def _embed_files(
    system: "System", paths: list[Path], channel_texts: list[str] | None, voice_texts: list[str] | None
) -> list["EmbeddedUtterance"]:
    from spkcore.audio.voices import VoiceChoiceError

    channels = _parse_choices("--channel", channel_texts, len(paths))
    voices = _parse_choices("--voice", voice_texts, len(paths), ("main", "all"))
    try:
        return [
            system.embed_recording(path, channel=channel, voice=voice)
            for path, channel, voice in zip(paths, channels, voices, strict=True)
        ]
    except VoiceChoiceError as error:
        raise InputError(f"{error} Add --voice NUMBER, or --voice all if it is one person.") from None


def _parse_decision_costs(dcf: str) -> "Costs":
    from spkcore.metrics.costs import parse_costs
    from spkcore.system.decisions import DECISION_COSTS

    return parse_costs(dcf) if dcf else DECISION_COSTS


def _open_enrollments() -> "EnrollmentRepository":
    from spkcore.utils.paths import get_workspace_directory
    from spkcore.workspace.enrollments import EnrollmentRepository

    return EnrollmentRepository(get_workspace_directory() / "people")


def _join_lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def verify_speaker(
    recording_paths: Annotated[
        list[Path], Argument(metavar="ENROL... TEST", help="One speaker's recordings, then the test.")
    ],
    dcf: CostsOption = "",
    channels: ChannelOption = None,
    voices: VoiceOption = None,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify a speaker. The last recording is the test, and the others are the enrolment."""
    from spkcore.api import resolve_model
    from spkcore.system.decisions import describe_error_rates

    costs = _parse_decision_costs(dcf)
    resolved = resolve_model(model)
    system = resolved.system
    *enrollment, test = _embed_files(system, recording_paths, channels, voices)
    decision = system.verify_speaker(enrollment, test, costs=costs)
    print_warnings(decision.warnings)
    result = {
        "llr": decision.llr,
        "same_speaker": decision.same_speaker,
        "threshold": decision.threshold,
        "warnings": decision.warnings,
        "miss": decision.miss_rate,
        "false_alarm": decision.false_alarm_rate,
        "measured_on": system.calibration.origin if system.calibration else None,
        "verdict": decision.verdict,
        "model": resolved.name,
    }
    text = _join_lines(
        f"{decision.verdict}. {decision.explanation}",
        decision.advice,
        f"Log likelihood ratio {decision.llr:.2f}, threshold {decision.threshold:.2f} ({costs}).",
        describe_error_rates(system, decision),
        resolved.description,
    )
    print_result(result, text, as_json)


def enroll_speaker(
    name: Annotated[str, Argument(help="The person's name. An existing name adds to that person.")],
    recording_paths: Annotated[list[Path], Argument(metavar="RECORDING...", help="Recordings of that person.")],
    channels: ChannelOption = None,
    voices: VoiceOption = None,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Enrol a person, by storing their recordings in the workspace. The Verify page lists and removes them."""
    from spkcore.api import resolve_model

    system = resolve_model(model).system
    recordings = _embed_files(system, recording_paths, channels, voices)
    repository = _open_enrollments()
    enrollment = repository.enroll_speaker(name, [recording.utterance for recording in recordings])
    warnings = [warning for recording in recordings for warning in recording.warnings]
    warnings += [*enrollment.warnings, *repository.check_recordings(enrollment.entry, system).values()]
    print_warnings(warnings)
    result = {
        "name": enrollment.entry.name,
        "added": enrollment.added_count,
        "recordings": enrollment.recording_count,
        "warnings": warnings,
    }
    print_result(result, enrollment.summary, as_json)


def identify_speaker(
    recording_path: Annotated[Path, Argument(metavar="RECORDING", help="The speech in question.")],
    dcf: CostsOption = "",
    channels: ChannelOption = None,
    voices: VoiceOption = None,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Identify the speaker of a recording among the enrolled people."""
    from spkcore.api import resolve_model

    costs = _parse_decision_costs(dcf)
    resolved = resolve_model(model)
    system = resolved.system
    [test] = _embed_files(system, [recording_path], channels, voices)
    with show_progress() as progress:
        enrollments = _open_enrollments().load_enrollments(system, progress)
    if not enrollments:
        raise InputError("Nobody is enrolled yet: run `spkcore enrol NAME RECORDING...` first.")
    decision = system.identify_embeddings(enrollments, test, costs)
    print_warnings(decision.warnings)
    result = {
        "name": decision.name,
        "llrs": decision.llrs,
        "threshold": decision.threshold,
        "warnings": decision.warnings,
        "candidates": decision.candidates,
        "verdict": decision.verdict,
        "model": resolved.name,
    }
    rows = [(f"{llr:+.2f}", name) for name, llr in list(decision.llrs.items())[:MAX_PRINTED_SPEAKERS]]
    text = _join_lines(
        f"{decision.verdict}. {decision.explanation}",
        decision.advice,
        format_table(["LLR", "Person"], rows),
        f"Threshold {decision.threshold:.2f} ({costs}; {len(decision.llrs):,} enrolled).",
        resolved.description,
    )
    print_result(result, text, as_json)
