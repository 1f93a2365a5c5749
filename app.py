"""The dashboard: `streamlit run app.py`, or `spkcore app`.

The navigation script is inside the package, because beside `pages/` a first request for a deep link would bypass it.
"""

import streamlit as st

import spkcore.ui.explore.views  # noqa: F401 (imports the library at server start, not during the first request)
from spkcore.ui import NAVIGATION_SCRIPT
from spkcore.ui.common.host_check import configure_allowed_hosts
from spkcore.ui.common.upload_messages import retain_upload_urls_across_reruns
from spkcore.ui.warm_up import warm_up_in_background

configure_allowed_hosts()
retain_upload_urls_across_reruns()
app = st.App(NAVIGATION_SCRIPT, lifespan=warm_up_in_background)
