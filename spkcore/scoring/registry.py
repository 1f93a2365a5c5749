"""Every scorer, by the name that `BackendConfig.scorer` takes. The pages and commands read this table."""

from spkcore.projection.method import Method
from spkcore.scoring.plda_fit import ScorerFitResult, fit_ht_plda, fit_moment_plda, fit_plda
from spkcore.scoring.scorer import Cosine, Euclidean

SCORERS = {
    "cosine": Method(
        "Cosine",
        (),
        "The angle between two vectors: Fishervoice's COR.",
        r"s = \frac{e^\top t}{\lVert e \rVert\, \lVert t \rVert}",
        lambda data: ScorerFitResult(Cosine()),
    ),
    "euclidean": Method(
        "Euclidean",
        (),
        "The distance between two vectors: Fishervoice's EUC.",
        r"s = -\lVert e - t \rVert^2",
        lambda data: ScorerFitResult(Euclidean()),
    ),
    "plda": Method(
        "PLDA",
        ("plda_shrinkage", "length_norm"),
        "The likelihood ratio of one speaker against two, with Gaussian speaker and residual terms.",
        r"s = \ln \frac{p(e, t)}{p(e)\, p(t)},\quad x = m + y + \varepsilon,\quad"
        r" y \sim \mathcal N(0, B),\quad \varepsilon \sim \mathcal N(0, W)",
        fit_plda,
    ),
    "moment-plda": Method(
        "Moment PLDA",
        ("shrinkage", "plda_shrinkage", "balance", "length_norm"),
        "PLDA from the two scatter matrices, without EM. It suits noisy, high-dimensional vectors.",
        r"s = \ln \frac{p(e, t)}{p(e)\, p(t)},\quad B = \frac{S_b}{N},\quad W = \frac{S_w}{N - S}",
        fit_moment_plda,
    ),
    "ht-plda": Method(
        "HT-PLDA",
        ("eigenvoices", "plda_shrinkage"),
        "PLDA with Student's t in place of Gaussians, so that an outlier counts for less.",
        r"s = L(e, t) - L(e) - L(t),\quad x = m + U y + \varepsilon,\quad"
        r" y \sim t_{n_1}(0, I),\quad \varepsilon \sim t_\nu(0, P^{-1})",
        fit_ht_plda,
    ),
}
SCORE_NORMS = {"none": "None", "s-norm": "S-norm", "as-norm": "Adaptive S-norm"}
