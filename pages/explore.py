"""One back end at a time: how each setting changes its error rates."""

from spkcore.ui.explore.page import render_page

render_page()
