"""Saved systems, each with its embeddings of its training corpus."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import field

from spkcore.audio.utterance import Utterance
from spkcore.frontend.onnx_network import Onnx
from spkcore.storage.archive import compute_digest, load_record, save_record
from spkcore.storage.atomic import write_atomically
from spkcore.storage.record import Record
from spkcore.system.model import System, read_model
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.workspace.repository import Entry, Repository

if TYPE_CHECKING:  # `spkcore verify` imports this module, and does not need pandas
    from spkcore.types.vector_set import VectorSet

MODEL_FILE = "model.spk"
VECTORS_DIRECTORY = "vectors"
BUNDLED_NAME = "bundled"
WESPEAKER_NAME = "wespeaker"


class Installation(Record):
    """The `source` of an installed pretrained model, and the metrics of its check on held-out speakers."""

    source: str = field(name="source")
    corpus_name: str = field(name="corpus")
    speaker_count: int = field(name="speakers")
    eer: float = field(name="eer")
    cllr: float = field(name="cllr")
    min_cllr: float = field(name="min_cllr")

    def describe_check(self) -> str:
        speakers = f"{self.speaker_count:,} held-out speakers of {self.corpus_name}"
        return f"EER {self.eer:.1%} and Cllr {self.cllr:.3f} on {speakers}"


class ModelMetadata(Record):
    """`row_count` is the size of the largest stored vector set, and `corpus_id` the corpus that the sets embed.

    An adapted model has an `adaptation_table`: the columns of its metrics before and after adaptation.
    """

    accepts_audio: bool = field(name="audio", default=False)
    speaker_count: int = field(name="speakers", default=0)
    vector_set_names: list[str] = field(name="kinds", default_factory=list)
    row_count: int = field(name="rows", default=0)
    corpus_id: str = field(name="corpus", default="")
    notes: tuple[Notice, ...] = field(name="notes", default=())
    adaptation_table: dict[str, list] | None = field(name="gain", default=None)
    installation: Installation | None = field(name="installation", default=None)


class ModelRepository(Repository[ModelMetadata]):
    metadata_type = ModelMetadata

    def save_model(
        self,
        name: str,
        system: System,
        vector_sets: "Mapping[str, VectorSet] | None" = None,
        corpus_id: str = "",
        entry_id: str | None = None,
        adaptation_table: dict[str, list] | None = None,
        installation: Installation | None = None,
    ) -> Entry[ModelMetadata]:
        vector_sets = vector_sets or {}
        with self.create_entry(name, entry_id) as entry:
            save_record(entry.directory / MODEL_FILE, system)
            for set_name, vector_set in vector_sets.items():
                save_record(_get_vector_set_path(entry, set_name), vector_set)
            entry.metadata = ModelMetadata(
                accepts_audio=bool(system.frontends),
                speaker_count=len(system.speakers),
                vector_set_names=list(vector_sets),
                row_count=max((len(vector_set.labels) for vector_set in vector_sets.values()), default=0),
                corpus_id=corpus_id,
                notes=system.notes,
                adaptation_table=adaptation_table,
                installation=installation,
            )
        return entry

    def find_default_entry(self) -> Entry[ModelMetadata] | None:
        """Return the model for verification and identification: the last installed one, or None for the bundled."""
        return next((entry for entry in self.list_entries() if entry.metadata.installation), None)

    def load_model(self, entry: Entry) -> System:
        return read_model(entry.directory / MODEL_FILE)

    def load_vector_sets(self, entry: Entry[ModelMetadata]) -> "dict[str, VectorSet]":
        from spkcore.types.vector_set import VectorSet

        set_names = entry.metadata.vector_set_names
        return {name: load_record(_get_vector_set_path(entry, name), VectorSet) for name in set_names}

    def delete_corpus_vectors(self, corpus_id: str) -> None:
        """Delete the embeddings of a corpus's recordings, but not the models that were trained on it."""
        with self.acquire_lock():
            for entry in self.list_entries():
                if entry.metadata.corpus_id == corpus_id:
                    shutil.rmtree(entry.directory / VECTORS_DIRECTORY, ignore_errors=True)

    def is_explorable(self, entry: Entry) -> bool:
        """Return whether the model has stored embeddings that back ends can be compared on."""
        return not entry.error and (entry.directory / VECTORS_DIRECTORY).is_dir()


def describe_model(entry: Entry[ModelMetadata] | None) -> str:
    """Return a sentence that names a model of the workspace, or the bundled model for None."""
    if entry is None:
        return "Using the bundled model."
    installation = entry.metadata.installation
    if installation is None:
        return f"Using the saved model {entry.name}."
    return f"Using the pretrained model {entry.name} ({installation.describe_check()})."


def _get_vector_set_path(entry: Entry, set_name: str) -> Path:
    return entry.directory / VECTORS_DIRECTORY / f"{set_name}.spk"


def serialize_model(system: System) -> bytes:
    """Return the content of the model file of `system`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, MODEL_FILE)
        save_record(path, system)
        return path.read_bytes()


def load_uploaded_model(name: str, content: bytes, trusted: bool) -> System:
    """Load and validate a model from the `content` of the uploaded file `name`.

    An ONNX graph is executable, so unless the user is `trusted`, only those of the bundled model are accepted.
    """
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, MODEL_FILE)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
        system = load_record(path, System, display_name=name)
    untrusted_digests = set() if trusted else _compute_network_digests(system)
    if untrusted_digests and not untrusted_digests <= _compute_network_digests(read_model()):
        raise InputError(f"{name} holds an ONNX network, and a shared server runs only the bundled model's.")
    _check_model_scores(system, name)
    return system


def _compute_network_digests(system: System) -> set[str]:
    """Return a digest of each ONNX front end: its graph, and the settings that determine its input."""
    return {compute_digest(frontend) for frontend in system.frontends.values() if isinstance(frontend, Onnx)}


def _check_model_scores(system: System, name: str) -> None:
    """Score one synthetic trial: a file can have valid types and still have arrays of incompatible shapes."""
    from spkcore.audio.synthetic import SyntheticSpeaker, synthesize_speech

    rng = np.random.default_rng(0)
    try:
        utterance = Utterance(synthesize_speech(SyntheticSpeaker.sample_speaker(rng, "m"), 3, rng), name)
        if system.frontends:
            embedding = system.embed_utterance(utterance)
        else:
            embedding = rng.standard_normal(system.embedding_dimension)
        llrs = system.score_trials(embedding[None], embedding[None], [0], [0])
        if not np.isfinite(llrs).all():
            raise ValueError("the score is not finite")
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError, MemoryError):
        raise InputError(f"{name} is damaged: its parts do not give a score.") from None
