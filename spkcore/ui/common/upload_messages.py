"""A workaround for uploads that Streamlit drops."""

from streamlit.runtime import forward_msg_queue

RETAINED_TYPES_ATTRIBUTE = "_LIFECYCLE_MSG_TYPES"


def retain_upload_urls_across_reruns() -> None:
    """Keep the reply to an upload's request for a URL in the outgoing queue, which each rerun clears.

    Streamlit 1.69 discards a reply that is still queued, so an upload that starts as another one ends never begins.
    """
    retained_types: frozenset[str] = getattr(forward_msg_queue, RETAINED_TYPES_ATTRIBUTE, frozenset())
    setattr(forward_msg_queue, RETAINED_TYPES_ATTRIBUTE, retained_types | {"file_urls_response"})
