"""The defaults that a URL omits, and the settings that Explore shows on a first visit."""

import streamlit as st

from spkcore.config import BackendConfig
from spkcore.ui import get_page_path
from spkcore.ui.common.sources import BUNDLED_CORPUS_ID, CorpusSource

INITIAL_CORPUS_ID = BUNDLED_CORPUS_ID
INITIAL_CONFIG = BackendConfig(projection="wlda", pca=300)
# A first visit is redirected to these URL parameters, so any other link still means INITIAL_CONFIG for what it omits.
OPENING_PARAMETERS = {"dimension": "8", "distance": "Mahalanobis", "n": "6"}
OPENING_NOTE = (
    "This view was chosen so that moving n moves the curve, and not to judge the method: it keeps only "
    f"{OPENING_PARAMETERS['dimension']} dimensions. With 100, the errors are far fewer and n hardly matters."
)
FEW_DIMENSIONS_NOTE = (
    f"Only {OPENING_PARAMETERS['dimension']} dimensions are kept: raise that before you judge a method."
)


def redirect_first_visit(source: CorpusSource) -> None:
    """Redirect to OPENING_PARAMETERS if this session has not shown Explore yet, and its URL has no parameters."""
    if source.id == INITIAL_CORPUS_ID and not st.query_params and "selection" not in st.session_state:
        st.switch_page(get_page_path("explore"), query_params=OPENING_PARAMETERS)


def get_opening_note(source: CorpusSource, config: BackendConfig) -> str:
    """Return a caveat while the dimension is that of the opening view, which a change of corpus keeps, or else ""."""
    if config.dimension != int(OPENING_PARAMETERS["dimension"]):
        return ""
    return OPENING_NOTE if source.id == INITIAL_CORPUS_ID else FEW_DIMENSIONS_NOTE
