import pytest
from streamlit.testing.v1 import AppTest

from spkcore.workspace.jobs import JobRepository

SCRIPT = "from spkcore.ui.verify.install import render_install_offer\nrender_install_offer()"


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setattr(JobRepository, "resume_job", lambda repository, job: None)  # starts no worker
    monkeypatch.setattr("spkcore.ui.verify.install.is_public_server", lambda: False)
    monkeypatch.setattr("spkcore.ui.common.session.is_public_server", lambda: False)
    return AppTest.from_string(SCRIPT, default_timeout=300)


def test_offer_is_replaced_by_its_job(app, workspace):
    app.run().button(key="install").click().run()
    assert not app.exception
    assert [button.label for button in app.button] == ["Resume", "Discard"]
    assert [(job.name, job.metadata.kind) for job in workspace.jobs.list_entries()] == [("wespeaker", "Install")]


def test_public_server_offers_no_installation(app, monkeypatch):
    monkeypatch.setattr("spkcore.ui.verify.install.is_public_server", lambda: True)
    assert not app.run().exception
    assert not app.button
