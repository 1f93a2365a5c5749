"""Every projection, by the name that `BackendConfig.projection` takes. The pages and commands read this table."""

from spkcore.projection.fishervoice import fit_fishervoice
from spkcore.projection.lda import LdaVariant
from spkcore.projection.method import Method
from spkcore.projection.nap import fit_nap
from spkcore.projection.pca import fit_identity, fit_pca
from spkcore.projection.wccn import fit_wccn

_LDA_FIELDS = ("dimension", "shrinkage")
_WLDA_FIELDS = ("dimension", "n", "distance", "shrinkage")
_LDA_FORMULA = r"S_b v = \lambda S_w v,\quad S_b = \sum_s n_s (c_s - c)(c_s - c)^\top"
_PAIR_SUM_FORMULA = r"\sum_{i<j} (d_{ij}^2)^{-n}\, n_i n_j (c_i - c_j)(c_i - c_j)^\top"
_WLDA_FORMULA = r"S_b^w v = \lambda S_w v,\quad S_b^w = \frac1N " + _PAIR_SUM_FORMULA
_MEDIAN_FORMULA = r",\quad c_s = \operatorname{median}_i\, x_{si}"

PROJECTIONS = {
    "none": Method(
        "No projection", (), "Scores the vectors as they are, less their mean.", r"y = x - \mu", fit_identity
    ),
    "pca": Method(
        "PCA",
        ("dimension",),
        "Keeps the directions of greatest variance, without using the labels.",
        r"S_t v = \lambda v,\quad S_t = \sum_i (x_i - \mu)(x_i - \mu)^\top",
        fit_pca,
    ),
    "lda": Method(
        "LDA",
        _LDA_FIELDS,
        "Keeps the directions in which speakers differ most, relative to their own spread.",
        _LDA_FORMULA,
        LdaVariant(),
    ),
    "wlda": Method(
        "WLDA", _WLDA_FIELDS, "LDA that gives more weight to pairs of close speakers.", _WLDA_FORMULA, LdaVariant()
    ),
    "mfd": Method(
        "MFD",
        _LDA_FIELDS,
        "LDA about each speaker's median, which outliers move less.",
        _LDA_FORMULA + _MEDIAN_FORMULA,
        LdaVariant(median=True),
    ),
    "wmfd": Method(
        "WMFD",
        _WLDA_FIELDS,
        "Weighted LDA about each speaker's median.",
        _WLDA_FORMULA + _MEDIAN_FORMULA,
        LdaVariant(median=True),
    ),
    "sn-lda": Method(
        "SN-LDA",
        _LDA_FIELDS,
        "LDA that compares speakers only within a channel, so that channel offsets are not learned as speakers.",
        r"S_b = \sum_{h} \sum_s n_{sh} (c_{sh} - c_h)(c_{sh} - c_h)^\top,\quad S_w = S_t - S_b",
        LdaVariant(by_channel=True),
    ),
    "sn-wlda": Method(
        "SN-WLDA",
        _WLDA_FIELDS,
        "Weighted LDA that pairs speakers only within a channel.",
        r"S_b^w = \sum_{\text{channels}\ h} \frac1{N_h} " + _PAIR_SUM_FORMULA,
        LdaVariant(by_channel=True),
    ),
    "wccn": Method(
        "WCCN",
        ("shrinkage",),
        "Makes the within-speaker spread the same in every direction.",
        r"y = B^\top x,\quad B B^\top = (S_w / S)^{-1}",
        fit_wccn,
    ),
    "nap": Method(
        "NAP",
        ("nuisance",),
        "Removes the directions in which one speaker's recordings differ most.",
        r"y = (I - U U^\top)\, x,\quad S_w U = U \Lambda",
        fit_nap,
    ),
    "fishervoice": Method(
        "Fishervoice",
        ("dimension", "alpha", "neighbors", "whitening", "shrinkage"),
        "Whitens, then separates each recording from the nearest recordings of other speakers, most near a boundary.",
        r"S_b' = \sum_x \sum_{k \ne s(x)} g\,(x - m_k(x))(x - m_k(x))^\top,\quad"
        r" g = \frac{\min(a^\alpha, b^\alpha)}{a^\alpha + b^\alpha}",
        fit_fishervoice,
    ),
}
