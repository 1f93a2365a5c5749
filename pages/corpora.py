"""Add corpora of recordings or vectors, and inspect them before training."""

from spkcore.ui.corpora.page import render_page

render_page()
