"""The offer to install a pretrained model, and the progress of that job."""

import streamlit as st

from spkcore.ui.common.display import display_input_errors
from spkcore.ui.common.jobs import render_unfinished_jobs
from spkcore.ui.common.session import get_workspace, is_public_server
from spkcore.workspace.jobs import InstallTask
from spkcore.workspace.models import WESPEAKER_NAME

JOB_KIND = str(InstallTask.__struct_config__.tag)


def render_install_offer() -> None:
    """Render the offer or its job, unless a pretrained model is installed."""
    if is_public_server():  # Remote users must not start downloads on the server.
        return
    workspace = get_workspace()
    if any(job.metadata.kind == JOB_KIND for job, _ in workspace.jobs.list_unfinished_jobs()):
        render_unfinished_jobs([JOB_KIND])
    elif workspace.models.find_default_entry() is None:
        with st.container(border=True, horizontal=True, vertical_alignment="center", key="install-offer"):
            st.markdown(
                "**Use a pretrained model.** WeSpeaker's ResNet34 was trained on thousands of speakers. Installing it "
                "downloads about 700 MB, then calibrates and checks it on this machine.",
                width="stretch",
            )
            if st.button("Install the pretrained model", icon=":material/download:", key="install"):
                with display_input_errors():
                    workspace.jobs.start_job(WESPEAKER_NAME, InstallTask(WESPEAKER_NAME))
                    st.rerun()
