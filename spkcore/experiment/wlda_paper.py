"""The tables of the weighted-LDA paper (Kanagasundaram and others, 2012), and whether its claims hold on a corpus."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.experiment.compare import compare
from spkcore.experiment.results import (
    MEAN_CONDITION,
    Comparison,
    Estimate,
    format_claim_answer,
    format_metric,
)
from spkcore.experiment.study import Study
from spkcore.experiment.systems import ComparedSystem, get_by_vector_set
from spkcore.experiment.tables import TableTitle, build_condition_table, format_difference_cell

_build_paper_config = partial(
    BackendConfig,
    dimension=150,
    pca=None,
    shrinkage=0.0,
    length_norm=False,
    scorer="ht-plda",
    eigenvoices=100,
    plda_shrinkage=0.0,
    score_norm="none",
)
PAPER_CONFIGS = {
    "No projection": _build_paper_config(projection="none"),
    "LDA": _build_paper_config(projection="lda"),
    "WLDA Euclidean": _build_paper_config(projection="wlda", distance="euclidean", n=4.0),
    "WLDA Mahalanobis": _build_paper_config(projection="wlda", distance="mahalanobis", n=3.0),
    "MFD": _build_paper_config(projection="mfd"),
    "WMFD Euclidean": _build_paper_config(projection="wmfd", distance="euclidean", n=4.0),
    "WMFD Mahalanobis": _build_paper_config(projection="wmfd", distance="mahalanobis", n=3.0),
    "Fishervoice": _build_paper_config(projection="fishervoice", alpha=2.0, neighbors=2),
    "LDA, Gaussian PLDA": _build_paper_config(projection="lda", scorer="plda"),
    "LDA, Gaussian PLDA, length norm": _build_paper_config(projection="lda", scorer="plda", length_norm=True),
}
SCORE_NORM_SUFFIXES: dict[Literal["none", "s-norm"], str] = {"none": "", "s-norm": " + S-norm"}
BASELINE_NAME = "LDA"
PAPER_CONDITIONS = ["mic-mic", "mic-tel", "tel-mic", "tel-tel"]
# The paper's EER in % and unnormalised minDCF on NIST SRE 2008, in each of PUBLISHED_CONDITIONS.
PUBLISHED_CONDITIONS = ("int-int", "int-tel", "tel-int", "tel-tel")
PUBLISHED_FIGURES = {
    "No projection": ((6.08, 0.0275), (6.36, 0.0286), (4.21, 0.0217), (2.55, 0.0136)),
    "No projection + S-norm": ((4.50, 0.0230), (5.53, 0.0260), (3.86, 0.0209), (2.88, 0.0173)),
    "LDA": ((6.71, 0.0306), (7.17, 0.0322), (5.43, 0.0253), (3.62, 0.0189)),
    "LDA + S-norm": ((4.14, 0.0194), (5.82, 0.0245), (3.60, 0.0156), (2.87, 0.0153)),
    "WLDA Euclidean": ((6.16, 0.0288), (6.36, 0.0271), (4.57, 0.0216), (2.65, 0.0151)),
    "WLDA Euclidean + S-norm": ((4.04, 0.0191), (5.44, 0.0221), (3.19, 0.0147), (2.71, 0.0145)),
    "WLDA Mahalanobis": ((5.39, 0.0244), (6.08, 0.0274), (4.14, 0.0205), (2.55, 0.0148)),
    "WLDA Mahalanobis + S-norm": ((3.90, 0.0184), (5.53, 0.0221), (3.14, 0.0154), (2.63, 0.0147)),
    "MFD": ((7.29, 0.0336), (7.10, 0.0301), (5.30, 0.0261), (3.13, 0.0182)),
    "MFD + S-norm": ((4.15, 0.0192), (5.89, 0.0235), (3.33, 0.0146), (2.72, 0.0150)),
    "WMFD Euclidean": ((6.54, 0.0302), (6.45, 0.0276), (4.35, 0.0208), (2.39, 0.0143)),
    "WMFD Euclidean + S-norm": ((4.12, 0.0201), (5.34, 0.0219), (3.19, 0.0148), (2.63, 0.0143)),
    "WMFD Mahalanobis": ((6.04, 0.0279), (6.45, 0.0272), (4.48, 0.0207), (2.39, 0.0149)),
    "WMFD Mahalanobis + S-norm": ((4.02, 0.0193), (5.53, 0.0220), (3.26, 0.0152), (2.63, 0.0148)),
}


class Claim(NamedTuple):
    """The paper's claim that `system` has a lower EER than `baseline`. Both are keys of `PAPER_CONFIGS`."""

    system: str
    baseline: str
    question: str = ""  # claims with the same question are answered together
    system_label: str = ""  # replaces `system` in the table


class ClaimResult(NamedTuple):
    """A question on the paper's claims, and its answer on one corpus."""

    question: str
    answer: str


_WEIGHTING_QUESTION = "Does weighting beat plain LDA and MFD?"
CLAIMS = [
    Claim("WLDA Euclidean", "LDA", _WEIGHTING_QUESTION),
    Claim("WLDA Mahalanobis", "LDA", _WEIGHTING_QUESTION),
    Claim("WMFD Euclidean", "MFD", _WEIGHTING_QUESTION),
    Claim("WMFD Mahalanobis", "MFD", _WEIGHTING_QUESTION),
    Claim("Fishervoice", "LDA", "Does Fishervoice beat LDA?"),
    Claim("LDA", "No projection"),
    Claim(
        "LDA",
        "LDA, Gaussian PLDA",
        "Does HT-PLDA beat Gaussian PLDA, without length normalisation?",
        system_label="LDA, HT-PLDA",
    ),
    Claim(
        "LDA",
        "LDA, Gaussian PLDA, length norm",
        "Does HT-PLDA beat Gaussian PLDA with length normalisation?",
        system_label="LDA, HT-PLDA",
    ),
]


def build_paper_systems(vector_set_name: str = "") -> list[ComparedSystem]:
    """Build the paper's seven systems with its settings, and three more, each without and with S-norm."""
    return [
        ComparedSystem(name + suffix, replace(config, score_norm=score_norm), vector_set_name)
        for name, config in PAPER_CONFIGS.items()
        for score_norm, suffix in SCORE_NORM_SUFFIXES.items()
    ]


def select_paper_conditions(studies: Mapping[str, Study]) -> list[str]:
    """Select the four conditions that correspond to the paper's, or the corpus's own if it lacks one of them."""
    available = get_by_vector_set(studies, "").conditions
    return PAPER_CONDITIONS if set(PAPER_CONDITIONS) <= set(available) else available


def compare_paper_systems(studies: Mapping[str, Study], **options: Any) -> Comparison:
    """Run `compare` on those systems and conditions. Like the paper, it omits calibrated metrics by default."""
    defaults: dict[str, Any] = {"calibrate": False, "conditions": select_paper_conditions(studies)}
    return compare(studies, build_paper_systems(), **(defaults | options))


def _compute_claim_differences(comparison: Comparison, claim: Claim) -> list[Estimate]:
    """Compute the claim's paired difference in mean EER, without and with S-norm."""
    differences = (
        comparison.compute_estimate(claim.system + suffix, MEAN_CONDITION, "eer", claim.baseline + suffix)
        for suffix in SCORE_NORM_SUFFIXES.values()
    )
    return [difference for difference in differences if difference]


def _format_published_cell(figures: Sequence[tuple[float, float]]) -> str:
    """Format the mean of some of the paper's (EER, minDCF) pairs, or "" if there are none."""
    return "{:.2f} / {:.4f}".format(*np.mean(figures, axis=0)) if figures else ""


def _build_published_table() -> pd.DataFrame:
    rows = [[name, *(_format_published_cell([pair]) for pair in pairs)] for name, pairs in PUBLISHED_FIGURES.items()]
    return pd.DataFrame(rows, columns=["System", *PUBLISHED_CONDITIONS])


def build_paper_tables(comparison: Comparison) -> dict[TableTitle, pd.DataFrame]:
    """Build two tables in the paper's layout, the paired difference behind each claim, and the paper's own figures."""

    def format_cell(suffix: str, name: str, condition: str) -> str:
        values = []
        for metric in ("eer", "min_dcf_raw"):
            if estimate := comparison.compute_estimate(name + suffix, condition, metric):
                values.append(format_metric(metric, estimate.value))
        return " / ".join(values)

    tables = {}
    detail = f"EER % / unnormalised minDCF ({comparison.costs}); HT-PLDA unless named"
    for suffix in SCORE_NORM_SUFFIXES.values():
        title = TableTitle("With S-norm" if suffix else "Without S-norm", detail)
        tables[title] = build_condition_table(comparison, PAPER_CONFIGS, partial(format_cell, suffix))
        tables[title]["the paper's mean"] = [
            _format_published_cell(PUBLISHED_FIGURES.get(name + suffix, ())) for name in PAPER_CONFIGS
        ]

    rows = []
    for claim in CLAIMS:
        differences = _compute_claim_differences(comparison, claim)
        cells = [format_difference_cell(difference, "eer") for difference in differences]
        rows.append([claim.system_label or claim.system, claim.baseline, *cells])
    columns = ["System", "Against", "Without S-norm", "With S-norm"]
    tables[TableTitle("Paired differences in mean EER, in points")] = pd.DataFrame(rows, columns=columns, dtype=object)
    detail = "EER % / minDCF on NIST SRE 2008, where int is an interview and tel a telephone call"
    tables[TableTitle("The paper's own figures", detail)] = _build_published_table()
    return tables


def evaluate_paper_claims(comparison: Comparison) -> list[ClaimResult]:
    """Answer whether weighting, Fishervoice and heavy tails lower the EER on this corpus."""
    verdicts_by_question: dict[str, list[str]] = {}
    for claim in CLAIMS:
        if claim.question:
            verdicts = verdicts_by_question.setdefault(claim.question, [])
            verdicts += [difference.verdict for difference in _compute_claim_differences(comparison, claim)]
    return [ClaimResult(question, format_claim_answer(verdicts)) for question, verdicts in verdicts_by_question.items()]


def format_lowest_eer(comparison: Comparison) -> str:
    """Name the system with the lowest mean EER, as a headline with no full stop."""
    estimates = {name: comparison.compute_estimate(name, MEAN_CONDITION) for name in comparison.names}
    lowest_eer, system_name = min((estimate.value, name) for name, estimate in estimates.items() if estimate)
    return f"The lowest mean EER is {format_metric('eer', lowest_eer)}%, from {system_name}"


def format_paper_findings(comparison: Comparison) -> list[str]:
    """Format the answers to the claims, and the lowest EER, as sentences."""
    sentences = [f"{result.question} {result.answer}" for result in evaluate_paper_claims(comparison)]
    return [*sentences, f"{format_lowest_eer(comparison)}."]
