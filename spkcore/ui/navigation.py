"""The entry script, which Streamlit runs around every page."""

import streamlit as st

from spkcore.ui import NAVIGATION_SCRIPT, get_page_path
from spkcore.ui.common.display import display_input_errors, preload_chart_library
from spkcore.ui.common.session import set_session_cookie

OTHER_PAGE_NAMES = ["compare", "verify", "train", "corpora"]
ICON_PATH = NAVIGATION_SCRIPT.with_name("icon.svg")
HISTORY_SCRIPT_PATH = NAVIGATION_SCRIPT.with_name("history.js")

# Pages have no icons, because the browser would fetch each one from Google for its tab.
pages = [
    st.Page(get_page_path("explore"), title="Explore", url_path="home", default=True),
    *(st.Page(get_page_path(name), title=name.title()) for name in OTHER_PAGE_NAMES),
    # The default page is served only at "/", so this hidden duplicate serves "/explore".
    st.Page(get_page_path("explore"), title="Explore", visibility="hidden"),
]
page = st.navigation(pages, position="top")
st.set_page_config(f"{page.title} · spkcore", ICON_PATH, layout="wide")
st.logo(ICON_PATH)
st.html(NAVIGATION_SCRIPT.with_name("style.css"))
with st.container(key="scripts"):
    st.html(f"<script>{HISTORY_SCRIPT_PATH.read_text()}</script>", unsafe_allow_javascript=True)
    set_session_cookie()
if page.title in ("Explore", "Compare"):
    preload_chart_library()
with display_input_errors():
    page.run()
