"""The keys, tags and kinds of every stored struct match fixtures/schema.txt, so that no rename can change a file.

After renaming a class, edit its name in that file. Any other difference is a change of format: it needs a new
`FORMAT_VERSION`, a migration and a fixture. Key order matters too, because front-end fingerprints depend on it.
"""

import ast
import importlib
import inspect
import pkgutil
from pathlib import Path

import msgspec
import pytest

import spkcore
from spkcore.experiment.identification_result import IdentificationResult
from spkcore.workspace.repository import Repository

SCHEMA_PATH = Path(__file__).parent / "fixtures" / "schema.txt"


def list_subclasses(base_type):
    return {
        descendant
        for subclass in base_type.__subclasses__()
        for descendant in (subclass, *list_subclasses(subclass))
        if descendant.__module__.startswith("spkcore.")
    }


def collect_structs(type_info, struct_types):
    """Add to `struct_types` every struct that is reachable from a node, or a tuple of nodes, of `msgspec.inspect`."""
    if isinstance(type_info, msgspec.inspect.StructType):
        if type_info.cls in struct_types:
            return
        struct_types.add(type_info.cls)
    if isinstance(type_info, msgspec.Struct):
        type_info = msgspec.structs.astuple(type_info)
    if isinstance(type_info, tuple):
        for child in type_info:
            collect_structs(child, struct_types)


def find_stored_structs():
    for module in pkgutil.walk_packages(spkcore.__path__, "spkcore."):
        if not module.name.startswith(("spkcore.ui", "spkcore.cli", "spkcore.__main__")):
            importlib.import_module(module.name)
    root_types = [struct_type for struct_type in list_subclasses(msgspec.Struct) if "KIND" in vars(struct_type)]
    root_types += [repository_type.metadata_type for repository_type in list_subclasses(Repository)]
    root_types.append(IdentificationResult)  # stored as plain JSON
    struct_types = set()
    collect_structs(msgspec.inspect.multi_type_info(root_types), struct_types)
    return sorted(struct_types, key=lambda struct_type: struct_type.__name__)


def format_schema_line(struct_type):
    config = struct_type.__struct_config__
    heading = struct_type.__name__
    if hasattr(struct_type, "KIND"):
        heading += f" kind={struct_type.KIND}"
    if config.tag is not None:
        heading += f" {config.tag_field}={config.tag}"
    return " ".join([f"{heading}:", *struct_type.__struct_encode_fields__])


@pytest.fixture(scope="module")
def stored_structs():
    return find_stored_structs()


def test_stored_keys_match_schema(stored_structs):
    assert [format_schema_line(struct_type) for struct_type in stored_structs] == SCHEMA_PATH.read_text().splitlines()


def test_stored_structs_reject_unknown_keys(stored_structs):
    assert [struct for struct in stored_structs if not struct.__struct_config__.forbid_unknown_fields] == []


def test_stored_keys_are_explicit(stored_structs):
    base_types = {base for struct in stored_structs for base in struct.__mro__ if base.__module__.startswith("spkcore")}
    implicit_keys = []
    for base_type in base_types:
        [class_node] = ast.parse(inspect.getsource(base_type)).body
        for node in class_node.body:
            if isinstance(node, ast.AnnAssign) and node.target.id in getattr(base_type, "__struct_fields__", ()):
                keywords = node.value.keywords if isinstance(node.value, ast.Call) else []
                if not any(keyword.arg == "name" for keyword in keywords):
                    implicit_keys.append(f"{base_type.__name__}.{node.target.id}")
    assert implicit_keys == []
