"""The status and the controls of background jobs."""

import math
from collections.abc import Collection

import streamlit as st

from spkcore.ui.common.display import compute_progress_fraction, display_error, display_input_errors, escape_markdown
from spkcore.ui.common.entries import display_entry_title
from spkcore.ui.common.session import get_workspace
from spkcore.utils.progress import STEP_SEPARATOR
from spkcore.workspace.jobs import JobStatus
from spkcore.workspace.repository import Entry

POLL_INTERVAL_SECONDS = 1


def render_unfinished_jobs(job_kinds: Collection[str]) -> None:
    """Render the unfinished jobs of the given kinds in a polling fragment. A change of state reruns the whole page."""
    repository = get_workspace().jobs

    def list_jobs() -> list[tuple[Entry, JobStatus]]:
        return [(job, status) for job, status in repository.list_unfinished_jobs() if job.metadata.kind in job_kinds]

    initial_states = {job.id: status.state for job, status in list_jobs()}

    @st.fragment(run_every=POLL_INTERVAL_SECONDS if "running" in initial_states.values() else None)
    def render_job_list() -> None:
        with display_input_errors():
            jobs = list_jobs()
            if {job.id: status.state for job, status in jobs} != initial_states:
                st.rerun()
            for job, status in jobs:
                with st.container(border=True, key=f"job-{job.id}"):
                    if status.state == "running":
                        _render_running_job(job, status)
                    else:
                        _render_stopped_job(job, status)
                    if status.error:
                        display_error(status.error)

    if initial_states:
        render_job_list()


def _format_duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{round(seconds / 60)} min"


def _render_running_job(job: Entry, status: JobStatus) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        display_entry_title(job, "Running. You may leave this page, or close it.")
        if st.button("Cancel", key=f"cancel-{job.id}"):
            get_workspace().jobs.cancel_job(job)
            st.rerun()
    label = status.stages[-1]
    if status.total_steps > 1:
        label += f": {status.completed_steps:,} of {status.total_steps:,}"
    if status.remaining_seconds is not None:
        label += f", about {_format_duration(status.remaining_seconds)} left in this stage"
    st.progress(compute_progress_fraction(status.completed_steps, status.total_steps), escape_markdown(label))
    # The first stage is the start of the worker. The stages of one step are listed as that step.
    completed_steps = list(dict.fromkeys(stage.partition(STEP_SEPARATOR)[0] for stage in status.stages))[1:-1]
    if completed_steps:
        st.caption(" \u2003".join(f":material/check: {escape_markdown(step)}" for step in completed_steps))


def _render_stopped_job(job: Entry, status: JobStatus) -> None:
    repository = get_workspace().jobs
    description = f"{status.state.title()} at the stage “{status.stages[-1]}”. Finished stages are kept."
    with st.container(horizontal=True, vertical_alignment="center"):
        display_entry_title(job, description)
        if st.button("Resume", key=f"resume-{job.id}", type="primary"):
            repository.resume_job(job)
            st.rerun()
        if st.button("Discard", key=f"discard-{job.id}"):
            repository.delete_entry(job)
            st.rerun()
