"""The result of the Fishervoice paper's experiment on one corpus, and the results that ship with the package."""

from pathlib import Path
from typing import NamedTuple

import msgspec
import pandas as pd
from msgspec import field
from msgspec.structs import replace

from spkcore import bundle
from spkcore.storage.atomic import write_atomically
from spkcore.storage.record import FrozenRecord
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

COMPONENT_COUNTS = (1024, 2048)
PAPER_K = 6
GMM_UBM = "GMM-UBM"
EIGENVOICE = "Eigenvoice"
FISHERVOICE_EUC = "Fishervoice EUC"
FISHERVOICE_COR = "Fishervoice COR"
RANK_LIMITS = "rank limits"
HELD_OUT_PCA = "held-out PCA"
HELD_OUT_RELEVANCE = "held-out relevance"
STORED_RESULT_NAMES = ("digits", "digits-rooms", "librispeech")  # the first is the nearest to the paper's speech


class Variant(NamedTuple):
    """A method, its setting and, for Fishervoice, the K of its structured score vectors."""

    method: str
    setting: str = ""
    k: int | None = None

    @property
    def name(self) -> str:
        """The method, with any setting."""
        return f"{self.method}, {self.setting}" if self.setting else self.method


PAPER_EUC = Variant(FISHERVOICE_EUC, RANK_LIMITS, PAPER_K)
PAPER_COR = Variant(FISHERVOICE_COR, RANK_LIMITS, PAPER_K)
_TUNED_GMM_UBM = Variant(GMM_UBM, HELD_OUT_RELEVANCE)
# The (system, baseline) pairs whose differences in accuracy answer each question.
QUESTIONS = {
    "Does Fishervoice beat GMM-UBM, at the paper's settings?": [
        (PAPER_EUC, Variant(GMM_UBM)),
        (PAPER_COR, Variant(GMM_UBM)),
    ],
    "Does Fishervoice beat GMM-UBM, with both tuned on held-out enrolment?": [
        (Variant(FISHERVOICE_EUC, HELD_OUT_PCA, PAPER_K), _TUNED_GMM_UBM),
        (Variant(FISHERVOICE_COR, HELD_OUT_PCA, PAPER_K), _TUNED_GMM_UBM),
    ],
    "Does GMM-UBM beat Eigenvoice, with its held-out relevance?": [(_TUNED_GMM_UBM, Variant(EIGENVOICE))],
    "Does COR beat EUC, at the paper's settings?": [(PAPER_COR, PAPER_EUC)],
}


class AccuracyRow(FrozenRecord, frozen=True):
    """The fraction of tests that a `Variant` identifies, and its 95% interval from `low` to `high`."""

    method: str = field(name="method")
    component_count: int = field(name="components")
    accuracy: float = field(name="accuracy")
    setting: str = field(name="setting", default="")
    k: int | None = field(name="k", default=None)
    low: float | None = field(name="low", default=None)
    high: float | None = field(name="high", default=None)

    @property
    def name(self) -> str:
        """The method, with any setting."""
        return Variant(self.method, self.setting).name


class DifferenceRow(FrozenRecord, frozen=True):
    """The accuracy of `system` minus that of `baseline` on the same tests, and its 95% interval if it has one."""

    system: str = field(name="system")
    baseline: str = field(name="baseline")
    component_count: int = field(name="components")
    difference: float = field(name="difference")
    low: float | None = field(name="low", default=None)
    high: float | None = field(name="high", default=None)


class IdentificationResult(FrozenRecord, frozen=True):
    """`results` is the paper's table, `sweep` has the Fishervoice rows for each K, and `differences` are paired."""

    corpus: str = field(name="corpus")
    speaker_count: int = field(name="speakers")
    enrollment_count: int = field(name="enrolments")
    test_count: int = field(name="tests")
    results: tuple[AccuracyRow, ...] = field(name="results")
    sweep: tuple[AccuracyRow, ...] = field(name="sweep")
    notes: tuple[Notice, ...] = field(name="notes")
    is_stored: bool = field(name="stored", default=False)
    differences: tuple[DifferenceRow, ...] = field(name="differences", default=())
    description: str = field(name="description", default="")  # of a stored result's speech

    @property
    def component_counts(self) -> list[int]:
        """The sizes of the GMMs, after any reduction, in ascending order."""
        return sorted({row.component_count for row in self.results})

    def save_json(self, path: Path) -> None:
        """Write the object that `spkcore compare --task identification --json` prints. Notes lose their codes."""
        content = msgspec.json.format(msgspec.json.encode(self, enc_hook=str), indent=1)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content + b"\n")

    def build_table(self) -> pd.DataFrame:
        """Build a table with each row of `results` and `sweep` once, under the stored keys."""
        rows = list(dict.fromkeys(self.results + self.sweep))
        return pd.DataFrame(msgspec.to_builtins(rows)).astype({"k": "Int64"})


def get_stored_result_path(name: str) -> Path:
    """Return the file of one of STORED_RESULT_NAMES."""
    return bundle.DATA_DIRECTORY / "identification" / f"{name}.json"


def load_stored_identification(name: str) -> IdentificationResult:
    """Load one of STORED_RESULT_NAMES, whose audio does not ship."""
    try:
        result = msgspec.json.decode(
            get_stored_result_path(name).read_bytes(),
            type=IdentificationResult,
            dec_hook=lambda _, text: Notice("stored_note", text),
        )
    except (OSError, msgspec.DecodeError):
        raise InputError(f"The stored identification result {name!r} is missing or damaged: give a corpus.") from None
    note = Notice(
        "stored_identification",
        "This result is stored, since it needs the corpus's audio. Give a corpus of recordings to compute one.",
    )
    return replace(result, is_stored=True, notes=(note, *result.notes))
