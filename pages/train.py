"""Train, adapt and manage models."""

from spkcore.ui.train.page import render_page

render_page()
