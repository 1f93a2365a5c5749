"""Conversion between a `Backend` and Kaldi's files mean.vec, transform.mat and plda.

Kaldi's recipes apply them with ivector-subtract-global-mean, transform-vec, ivector-normalize-length and
ivector-plda-scoring, in that order. They average an enrolment's raw vectors first, with ivector-mean.
"""

import re
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.io.kaldi_ark import BINARY_MARKER, encode_array, open_kaldi_file
from spkcore.scoring.plda import Plda
from spkcore.storage.outputs import write_checksummed_files
from spkcore.system.backend import Backend
from spkcore.system.model import System
from spkcore.system.subsystem import Subsystem
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

MAX_MAGNITUDE = 1e30


def _read_arrays(path: Path, description: str, ranks: list[int], tag: bytes = b"") -> list[np.ndarray]:
    """Read consecutive arrays with `ranks` dimensions each, which follow `tag`."""
    with open_kaldi_file(path, f"a Kaldi {description}") as reader:
        reader.read_pattern(re.compile(rb"(\0B)?\s*" + tag))
        arrays = [reader.read_array() for _ in ranks]
        for array, rank in zip(arrays, ranks, strict=True):
            if not (array.ndim == rank and array.size and np.abs(array).max() < MAX_MAGNITUDE):
                raise ValueError("wrong shapes or values")
    return [array.astype(float) for array in arrays]


def _read_optional_array(path: Path, description: str, rank: int) -> np.ndarray | None:
    if not (path.exists() or path.is_symlink()):  # A broken link is an error, and not an omitted step.
        return None
    [array] = _read_arrays(path, description, [rank])
    return array


def _read_plda(path: Path) -> Plda:
    mean, transform, psi = _read_arrays(path, "PLDA model", [1, 2, 1], b"<Plda> ")
    if len({len(mean), *transform.shape, len(psi)}) > 1:
        raise InputError(f"The mean, the transform and the variances in {path} have different dimensions.")
    if psi.min() < 0:
        raise InputError(f"{path} has a negative variance.")
    return Plda(mean, transform, psi, renormalize=True)


def read_backend(directory: Path, input_dimension: int | None = None) -> Backend:
    """Read the files, binary or text, from `directory`. Without mean.vec or transform.mat, that step is omitted.

    `input_dimension` is needed only without mean.vec, for a transform.mat that is neither square nor has the offset
    column that ivector-compute-lda writes.
    """
    plda = _read_plda(directory / "plda")
    mean = _read_optional_array(directory / "mean.vec", "vector", 1)
    matrix = _read_optional_array(directory / "transform.mat", "matrix", 2)
    output_dimension = len(plda.mean)
    row_count, column_count = (output_dimension, output_dimension) if matrix is None else matrix.shape
    notes = []
    if mean is None:
        mean_description = "there is no mean.vec" + (
            f", the vectors have {input_dimension} dimensions" if input_dimension else ""
        )
        mean = np.zeros(input_dimension or (column_count - 1 if column_count > row_count else column_count))
        text = f"There is no mean.vec, so the model takes {len(mean)}-dimensional vectors and does not centre them."
        notes.append(Notice("kaldi_mean_missing", text))
    else:
        mean_description = f"mean.vec has {len(mean)} dimensions"
        if input_dimension not in (None, len(mean)):
            raise InputError(f"The vectors' dimension is given as {input_dimension}, but {mean_description}.")
    if matrix is None:
        notes.append(Notice("kaldi_transform_missing", "There is no transform.mat, so the vectors are not projected."))
    has_offset = matrix is not None and column_count == len(mean) + 1
    if row_count != output_dimension or not (has_offset or column_count == len(mean)):
        shape = "missing" if matrix is None else f"{row_count} by {column_count}"
        raise InputError(
            f"The files in {directory} do not fit together: {mean_description}, "
            f"transform.mat is {shape} and plda has {output_dimension} dimensions."
        )
    projection = "none" if matrix is None else "lda"
    return Backend(
        config=BackendConfig(projection=projection, dimension=output_dimension, eigenvoices=output_dimension),
        mean=mean,
        transform=None if matrix is None else np.ascontiguousarray(matrix[:, : len(mean)].T),
        offset=matrix[:, -1].copy() if matrix is not None and has_offset else None,
        scorer=plda,
        notes=tuple(notes),
        averages_raw_vectors=True,
    )


def write_backend(directory: Path, backend: Backend) -> list[Notice]:
    """Write the three files. Returns notices on how Kaldi's usual recipe must change to give the same scores."""
    plda = backend.scorer
    if not isinstance(plda, Plda):
        raise InputError(f"Kaldi has only Gaussian PLDA, and this back end scores with {backend.config.scorer}.")
    if plda.transform.shape != (len(plda.mean), len(plda.mean)):
        raise InputError("Kaldi's PLDA cannot drop the redundant dimensions of these vectors: train with a projection.")
    matrix = np.eye(backend.input_dimension) if backend.transform is None else backend.transform.T
    if backend.offset is not None:
        matrix = np.column_stack([matrix, backend.offset])
    plda_content = b"".join(encode_array(array.astype(float)) for array in (plda.mean, plda.transform, plda.psi))
    contents = {
        "mean.vec": encode_array(backend.mean),
        "transform.mat": encode_array(matrix),
        "plda": b"<Plda> %b</Plda> " % plda_content,
    }
    write_checksummed_files(directory, {name: BINARY_MARKER + content for name, content in contents.items()})

    notices = []
    if not backend.config.length_norm:
        notices.append(Notice("kaldi_length_norm", "Leave out ivector-normalize-length."))
    elif not backend.averages_raw_vectors:
        text = "For enrolments of several recordings, run ivector-mean after ivector-normalize-length, and not before."
        notices.append(Notice("kaldi_enrollment_order", text))
    if not plda.renormalize:
        notices.append(
            Notice("kaldi_plda_length_norm", "Give ivector-plda-scoring the option --normalize-length=false.")
        )
    if backend.config.score_norm != "none":
        notices.append(Notice("kaldi_score_norm", "Kaldi gives the scores before score normalisation."))
    return notices


def import_system(directory: Path, input_dimension: int | None = None) -> System:
    """Return a model that takes vectors and gives Kaldi's own scores, which are not calibrated."""
    backend = read_backend(directory, input_dimension)
    return System(
        frontend_dimensions={"": backend.input_dimension},
        subsystems=(Subsystem(name="", frontend_names=("",), backend=backend),),
        corpus_name=directory.absolute().name,
        notes=backend.notes,
    )


def export_system(directory: Path, system: System, frontend: str | None = None) -> list[Notice]:
    """Write a model's back end, or that of one `frontend` of a fused model, for the model's whole embeddings."""
    subsystem = _select_subsystem(system, frontend)
    backend = subsystem.backend
    columns = system.select_embeddings(np.arange(system.embedding_dimension)[None], subsystem.frontend_names)[0]
    backend_transform = np.eye(backend.input_dimension) if backend.transform is None else backend.transform
    # The other columns of the embedding get zero weight.
    mean = np.zeros(system.embedding_dimension)
    mean[columns] = backend.mean
    transform = np.zeros((system.embedding_dimension, backend_transform.shape[1]))
    transform[columns] = backend_transform
    notices = write_backend(directory, replace(backend, mean=mean, transform=transform))
    if system.frontends:
        text = "The files take the vectors that `spkcore embed` writes without --frontend."
        notices.append(Notice("kaldi_input_vectors", text))
    if system.calibration is not None:
        notices.append(Notice("kaldi_calibration", "Kaldi gives the scores before fusion and calibration."))
    return notices


def _select_subsystem(system: System, frontend: str | None) -> Subsystem:
    """Return the only subsystem, or the one that is called `frontend`, or else the one that takes it."""
    matches = [subsystem for subsystem in system.subsystems if frontend in (None, subsystem.name)]
    if not matches:
        matches = [subsystem for subsystem in system.subsystems if frontend in subsystem.frontend_names]
    if any(subsystem.sex for subsystem in matches):
        raise InputError("This model has a back end for each sex, and Kaldi's files hold only one.")
    if len(matches) != 1:
        names = ", ".join(subsystem.name or "the vectors' own" for subsystem in system.subsystems)
        raise InputError(f"Kaldi's files hold one back end: choose a front end from {names}.")
    return matches[0]
