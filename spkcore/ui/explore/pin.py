"""The pinned run: a reference system that belongs to the training data on which it was pinned."""

import streamlit as st

from spkcore.experiment.systems import SystemSpec
from spkcore.storage.archive import compute_digest
from spkcore.ui.common.sources import CorpusSource, load_studies
from spkcore.ui.common.state import SystemList
from spkcore.ui.common.url_state import get_url_values, set_url_values

DATA_DIGEST_KEY = "pinned-on"
DATA_DIGEST_LENGTH = 8


class Pin:
    """The pin in the URL. On other training data `spec` is None, since refitting it would make it another run."""

    def __init__(self, source: CorpusSource) -> None:
        self._digests = [compute_digest([source.cache_key, source.protocol.folds])[:DATA_DIGEST_LENGTH]]
        self._systems = SystemList("pin", load_studies(source))
        if self._systems.specs and not get_url_values(DATA_DIGEST_KEY):  # A link may give `pin` alone.
            set_url_values(DATA_DIGEST_KEY, self._digests)
        is_same_data = get_url_values(DATA_DIGEST_KEY) == self._digests
        self.spec = next(iter(self._systems.specs), None) if is_same_data else None

    def _store_pin(self, spec: SystemSpec | None) -> None:
        self._systems.set_systems([spec] if spec else [])
        set_url_values(DATA_DIGEST_KEY, self._digests if spec else None)

    def render_button(self, selected_spec: SystemSpec) -> None:
        """Render Unpin, or else a button that pins `selected_spec`."""
        if self.spec:
            st.button("Unpin", icon=":material/keep_off:", on_click=self._store_pin, args=(None,))
            return
        help_text = "Keep this run as a reference curve, and test later runs against it."
        st.button("Pin", icon=":material/keep:", help=help_text, on_click=self._store_pin, args=(selected_spec,))

    def display_status(self) -> None:
        """Say why the pin is not displayed, if there is one on other data."""
        if self._systems.specs and not self.spec:
            st.caption(
                ":material/keep: The pinned run was trained on another corpus, sample or folds, so it is hidden here. "
                "It returns with that data, unless you pin this run instead."
            )
