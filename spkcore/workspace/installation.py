"""Installing a pretrained model: its download, calibration and check, and its entry in the workspace."""

import os
from pathlib import Path

import pandas as pd

from spkcore.corpus.download import download_librispeech
from spkcore.corpus.read import read_recordings
from spkcore.frontend.onnx_import import WESPEAKER_FILE, WESPEAKER_REPOSITORY, OnnxConfig
from spkcore.frontend.weights import find_local_path
from spkcore.system.pretrained import FRONTEND_NAME, build_pretrained_system
from spkcore.types.corpus import Corpus
from spkcore.utils.errors import InputError
from spkcore.utils.progress import ProgressCallback, ignore_progress
from spkcore.workspace.models import BUNDLED_NAME, WESPEAKER_NAME, Installation, ModelMetadata, ModelRepository
from spkcore.workspace.repository import Entry, normalize_name

CALIBRATION_SUBSETS = ("dev-clean", "dev-other")


def install_model(
    models: ModelRepository,
    source: str,
    progress: ProgressCallback = ignore_progress,
    *,
    name: str | None = None,
    file_name: str | None = None,
    corpus: Corpus | None = None,
    quantize: bool = True,
    entry_id: str | None = None,
) -> tuple[Entry[ModelMetadata], Installation]:
    """Install "wespeaker", or the network in a file, a directory or a huggingface.co repository.

    `file_name` selects among several networks, `corpus` replaces LibriSpeech, and `quantize` permits 8-bit
    convolutions. An earlier installation of the same source under the same `name` is replaced, once the new one has
    passed its check.
    """
    location = WESPEAKER_REPOSITORY if source == WESPEAKER_NAME else source
    if not location.strip():
        raise InputError(f"Name what to install: {WESPEAKER_NAME}, an .onnx file, a directory or a repository.")
    if local_path := find_local_path(location):
        source = os.path.abspath(local_path)  # noqa: PTH100 (resolving a symbolic link would change the name)
    if file_name:
        source = f"{source}/{file_name}"
    name = normalize_name(Path(source).name.removesuffix(".onnx") if name is None else name)
    _find_replaced_entry(models, name, source)  # refuses the name before any work

    progress("Loading the network", 0, 1)
    frontend = OnnxConfig(location, file_name or WESPEAKER_FILE).load_frontend()
    progress("Loading the network", 1, 1)
    corpus = corpus or _download_calibration_corpus(progress)
    system, vector_set, metrics = build_pretrained_system(frontend, corpus, progress, quantize=quantize)
    installation = Installation(source, corpus.name, len(system.speakers), metrics.eer, metrics.cllr, metrics.min_cllr)
    with models.acquire_lock():
        replaced_entry = _find_replaced_entry(models, name, source)
        entry = models.save_model(
            name, system, {FRONTEND_NAME: vector_set}, entry_id=entry_id, installation=installation
        )
        if replaced_entry:
            models.delete_entry(replaced_entry)
            models.rename_entry(entry, name)
        return models.get_entry(entry.id), installation


def _find_replaced_entry(models: ModelRepository, name: str, source: str) -> Entry[ModelMetadata] | None:
    """Return the earlier installation of `source` called `name`. Raises InputError if another model has that name."""
    entry = models.find_entry_by_name(name)
    installation = entry.metadata.installation if entry else None
    if name == BUNDLED_NAME or (entry and (installation is None or installation.source != source)):
        raise InputError(f"Another model is called {name!r}: rename or delete it, or give this one a `--name`.")
    return entry


def _download_calibration_corpus(progress: ProgressCallback) -> Corpus:
    tables = [read_recordings(download_librispeech(subset, progress=progress)).labels for subset in CALIBRATION_SUBSETS]
    return Corpus("LibriSpeech", pd.concat(tables, ignore_index=True).assign(split="train"))
