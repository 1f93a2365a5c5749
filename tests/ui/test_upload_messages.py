from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.runtime.forward_msg_queue import ForwardMsgQueue

from spkcore.ui.common.upload_messages import retain_upload_urls_across_reruns


def test_upload_url_survives_the_start_of_a_rerun():
    retain_upload_urls_across_reruns()
    reply = ForwardMsg()
    reply.file_urls_response.response_id = "upload"
    queue = ForwardMsgQueue()
    queue.enqueue(reply)
    queue.clear(retain_lifecycle_msgs=True)
    assert queue.flush() == [reply]
