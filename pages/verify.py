"""Speaker verification, identification and enrolment on recordings."""

from spkcore.ui.verify.page import render_page

render_page()
