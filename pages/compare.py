"""Several systems on the same trials: their metrics, confidence intervals and errors."""

from spkcore.ui.compare.page import render_page

render_page()
