import numpy as np
import pytest
from msgspec.structs import replace

from spkcore.frontend.onnx_network import Onnx
from spkcore.storage.archive import compute_digest
from spkcore.utils.errors import InputError
from spkcore.workspace.models import load_uploaded_model, serialize_model


def test_serialized_model_can_be_uploaded(demo_system):
    uploaded = load_uploaded_model("model.spk", serialize_model(demo_system), trusted=False)
    assert compute_digest(uploaded) == compute_digest(demo_system)


def test_upload_error_names_uploaded_file():
    with pytest.raises(InputError, match=r"^notes\.txt is damaged or was not written by spkcore"):
        load_uploaded_model("notes.txt", b"hello", trusted=True)


def test_upload_rejects_model_with_inconsistent_shapes(demo_system):
    content = serialize_model(replace(demo_system, subsystems=demo_system.subsystems * 2))
    with pytest.raises(InputError, match="do not give a score"):
        load_uploaded_model("model.spk", content, trusted=True)


def test_untrusted_upload_accepts_only_bundled_networks(demo_system, monkeypatch):
    def add_network(graph):
        return replace(demo_system, frontends=demo_system.frontends | {"onnx": Onnx(np.frombuffer(graph, np.uint8))})

    monkeypatch.setattr("spkcore.workspace.models.read_model", lambda: add_network(b"bundled"))
    assert "onnx" in load_uploaded_model("model.spk", serialize_model(add_network(b"bundled")), trusted=False).frontends
    content = serialize_model(add_network(b"another"))
    assert "onnx" in load_uploaded_model("model.spk", content, trusted=True).frontends
    with pytest.raises(InputError, match="runs only the bundled model's"):
        load_uploaded_model("model.spk", content, trusted=False)
