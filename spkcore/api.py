"""The top-level functions that need the workspace."""

import os
from pathlib import Path
from typing import NamedTuple

from spkcore.system.model import System, read_model
from spkcore.utils.errors import InputError
from spkcore.utils.paths import get_workspace_directory
from spkcore.workspace.models import BUNDLED_NAME, WESPEAKER_NAME, ModelRepository, describe_model

INSTALL_COMMAND = f"spkcore install {WESPEAKER_NAME}"


class ResolvedModel(NamedTuple):
    """A model, the name or path that selects it, and a sentence that tells the user which one it is."""

    system: System
    name: str
    description: str


def load_model(model: str | os.PathLike[str] | None = None) -> System:
    """Load a trained speaker-recognition model.

    Parameters
    ----------
    model : str or path, optional
        The path of a model file, ``"bundled"``, or the name of an installed or saved model in the workspace
        (``SPKCORE_HOME``), such as ``"wespeaker"``. A file takes precedence over a name. The default is the bundled
        model, whatever is installed.

    Returns
    -------
    System
        The model, with the methods `extract_embeddings`, `verify_speaker` and `identify_speaker`.

    Raises
    ------
    InputError
        If there is no such file or name, or the file is not a model.

    Examples
    --------
    >>> model = spkcore.load_model()
    >>> model.verify_speaker("enrollment.wav", "test.wav").same_speaker
    True
    """
    return read_model() if model is None else resolve_model(model).system


def resolve_model(model: str | os.PathLike[str] | None = None) -> ResolvedModel:
    """Load a model as `load_model` does, except that None selects the last installed model if there is one."""
    repository = ModelRepository(get_workspace_directory() / "models")
    if model is None:
        entry = repository.find_default_entry()
        if entry is None:
            description = f"{describe_model(None)} For a pretrained one, run `{INSTALL_COMMAND}`."
            return ResolvedModel(read_model(), BUNDLED_NAME, description)
        return ResolvedModel(repository.load_model(entry), entry.name, describe_model(entry))

    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model must be a path or the name of a model in the workspace, got {type(model).__name__}.")
    name = os.fspath(model)
    if not name.strip():
        raise InputError(f"model must be a path or the name of a model in the workspace, got {name!r}.")
    if os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises OSError for a very long name)
        if name.lower().endswith(".onnx"):
            raise InputError(f"{name} is a network without a calibration: make a model of it with `spkcore install`.")
        return ResolvedModel(read_model(Path(name)), name, f"Using the model in {name}.")
    if name == BUNDLED_NAME:
        return ResolvedModel(read_model(), name, describe_model(None))
    if entry := repository.find_entry_by_name(name):
        return ResolvedModel(repository.load_model(entry), name, describe_model(entry))
    if name == WESPEAKER_NAME:
        raise InputError(f"The model {name} is not installed: run `{INSTALL_COMMAND}`.")
    raise InputError(f"Cannot read {name}: it is neither a file nor the name of a model in the workspace.")
