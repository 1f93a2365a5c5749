"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

OUTPUT = "output"
"""Marks a parameter, in its `Annotated` metadata, as a path that the command writes. All others are inputs."""

CorpusArgument = Annotated[Path, Argument(help="A directory, zip archive, manifest or file of vectors.")]
CostsOption = Annotated[
    str, Option("--dcf", help="Detection costs: sre08, sre10, voxceleb, voxsrc or CMISS,CFA,PRIOR.")
]
FigureOption = Annotated[
    Path | None, Option("--figure", help="Write the DET plot as PDF, SVG or PNG, by the file's suffix."), OUTPUT
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
LabelsOption = Annotated[Path | None, Option("--labels", help="An utt2spk file or a table that labels the vectors.")]
MinSpeechOption = Annotated[
    float, Option("--min-speech", metavar="SECONDS", help="The shortest usable speech in a recording, from 0.3 to 60.")
]
ModelOption = Annotated[
    str | None,
    Option("--model", metavar="MODEL", help="A model file, `bundled`, or the name of an installed or saved model."),
]
OutputOption = Annotated[Path, Option("--output", "-o", help="The file to write."), OUTPUT]
PathPatternOption = Annotated[
    str | None,
    Option(
        "--path-pattern",
        metavar="PATTERN",
        help="Take labels from the end of each path or id, as in '{speaker}-{session}/wav/*'.",
    ),
]
SchedulerOption = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run the expensive stages on a Dask cluster.")
]
SpeakerLevelOption = Annotated[
    int | None,
    Option("--speaker-level", metavar="N", min=1, help="The depth of the speakers' directories, counted from 1."),
]
