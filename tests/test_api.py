"""The public Python API, on the bundled model and example clips."""

import ast
import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from msgspec.structs import replace

import spkcore
from spkcore import InputError, bundle
from spkcore.metrics.costs import Costs
from spkcore.storage.archive import save_record
from spkcore.utils.paths import get_workspace_directory
from spkcore.workspace.workspace import Workspace

CLIPS = bundle.list_example_clips()


@pytest.fixture(scope="module")
def model():
    return spkcore.load_model()


@pytest.fixture(scope="module")
def enrollment(model):
    return model.embed_recording(CLIPS["john-1"])


@pytest.fixture(scope="module")
def samples(model):
    """One clip at 16 kHz, quantised to 16 bits so that every container holds the same values."""
    return np.round(model.embed_recording(CLIPS["john-2"]).utterance.samples * 2**15) / 2**15


@pytest.fixture(scope="module")
def wav_path(samples, tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "john.wav"
    soundfile.write(path, (samples * 2**15).astype(np.int16), 16000)
    return path


def test_public_names_resolve_and_are_visible_to_type_checkers():
    package_file = Path(spkcore.__file__)
    imports = [node for node in ast.walk(ast.parse(package_file.read_text())) if isinstance(node, ast.ImportFrom)]
    imported_names = {alias.name for node in imports if node.module.startswith("spkcore") for alias in node.names}
    assert imported_names == set(spkcore.__all__)
    assert all(getattr(spkcore, name) for name in spkcore.__all__)
    assert package_file.with_name("py.typed").exists()
    with pytest.raises(AttributeError):
        spkcore.load_system  # noqa: B018


def test_extract_embeddings_is_independent_of_input_type(model, samples, wav_path):
    pcm = (samples * 2**15).astype(np.int16)
    buffer = io.BytesIO()
    buffer.write(wav_path.read_bytes())  # leaves the position at the end
    arrays = [samples, samples.astype(float), pcm, pcm.astype(np.int32) << 16]
    stereo_arrays = [np.column_stack([pcm, pcm]), np.stack([np.zeros_like(samples), samples])]
    with wav_path.open("rb") as file:
        recordings = [wav_path, str(wav_path), wav_path.read_bytes(), file, buffer, buffer, *arrays, *stereo_arrays]
        embeddings = model.extract_embeddings(recordings, sample_rate=16000)
    assert embeddings.shape == (len(recordings), model.embedding_dimension)
    np.testing.assert_allclose(
        embeddings, np.broadcast_to(model.extract_embeddings(wav_path), embeddings.shape), atol=1e-5
    )
    assert model.extract_embeddings([]).shape == (0, model.embedding_dimension)


def test_verify_speaker_accepts_target_and_rejects_nontarget(model, enrollment):
    target = model.verify_speaker(str(CLIPS["john-1"]), CLIPS["john-2"])
    assert target.same_speaker is True
    assert target.llr > target.threshold
    assert model.verify_speaker([enrollment, enrollment], CLIPS["john-2"]).llr == pytest.approx(target.llr)
    assert model.verify_speaker(enrollment, CLIPS["cori-2"]).same_speaker is False
    assert not model.verify_speaker(enrollment, CLIPS["john-2"], costs=Costs(1, 1, 1e-9)).same_speaker


def test_verify_speaker_resamples_arrays(model, enrollment, samples):
    expected = model.verify_speaker(enrollment, samples, sample_rate=16000).llr
    result = model.verify_speaker(enrollment, soxr.resample(samples, 16000, 44100), sample_rate=44100)
    assert result.llr == pytest.approx(expected, abs=0.5)
    narrowband_result = model.verify_speaker(enrollment, soxr.resample(samples, 16000, 8000), sample_rate=8000)
    assert "narrowband" in [warning.code for warning in narrowband_result.warnings]


def test_identify_speaker_ranks_speakers_and_rejects_unknown_speaker(model, enrollment):
    enrollments = {"Cori": [CLIPS["cori-1"], CLIPS["cori-2"]], "John": enrollment}
    result = model.identify_speaker(enrollments, CLIPS["john-2"])
    verification = model.verify_speaker(enrollment, CLIPS["john-2"])
    assert result.name == "John"
    assert list(result.llrs) == ["John", "Cori"]
    assert result.llrs["John"] == pytest.approx(verification.llr, abs=1e-4)
    assert result.threshold >= verification.threshold
    assert model.identify_speaker({"John": [enrollment]}, CLIPS["cori-2"]).name is None
    assert "same_recording" in [warning.code for warning in model.identify_speaker(enrollments, enrollment).warnings]


def test_embedded_utterance_of_another_model_is_embedded_again(model, enrollment):
    foreign = enrollment._replace(embedding=np.zeros_like(enrollment.embedding), fingerprint="system-other")
    np.testing.assert_array_equal(model.extract_embeddings(foreign), [enrollment.embedding])


@pytest.mark.parametrize(
    ("recording", "options", "message"),
    [
        (np.zeros(32000), {}, "test is an array, so sample_rate is required"),
        (np.zeros(32000), {"sample_rate": 0}, "sample.rate"),
        (np.zeros(32000), {"sample_rate": "16k"}, "sample.rate"),
        (np.zeros(32000), {"sample_rate": 16000}, "test has no speech"),
        (np.full(32000, np.nan), {"sample_rate": 16000}, "test .*not finite"),
        (np.zeros((2, 2, 32000)), {"sample_rate": 16000}, "test .*shape"),
        (np.zeros(0), {"sample_rate": 16000}, "^test "),
        (np.zeros(32000, complex), {"sample_rate": 16000}, "test .*complex"),
        (np.zeros((32000, 2)), {"sample_rate": 16000, "channel": -1}, "channel must be .* got -1"),
        (b"<html>", {}, "test is not audio"),
        (io.StringIO("text"), {}, "test is a text file"),
        ("missing.wav", {}, "missing.wav does not exist"),
        (["a.wav", "b.wav"], {}, "test must be one recording .* got list"),
        (None, {}, "test must be one recording .* got NoneType"),
    ],
)
def test_verify_speaker_error_names_invalid_argument(model, enrollment, recording, options, message):
    with pytest.raises(InputError, match=message):
        model.verify_speaker(enrollment, recording, **options)


def test_invalid_enrollments_raise_input_error(model, enrollment):
    with pytest.raises(InputError, match=r"enrollment\[1\] is not audio"):
        model.verify_speaker([enrollment, b"<html>"], enrollment)
    with pytest.raises(InputError, match="at least one enrolment"):
        model.verify_speaker([], enrollment)
    with pytest.raises(InputError, match=r"enrollments\['John'\] must have at least one recording"):
        model.identify_speaker({"John": []}, enrollment)
    with pytest.raises(InputError, match="enrollments must be a dict"):
        model.identify_speaker([enrollment], enrollment)


def test_load_model_accepts_path_and_workspace_name(model, tmp_path):
    small_model = replace(model, frontends={}, subsystems=(), corpus_name="small")
    save_record(tmp_path / "model.spk", small_model)
    Workspace(get_workspace_directory()).models.save_model("My model", small_model)
    for argument in (tmp_path / "model.spk", str(tmp_path / "model.spk"), "My model"):
        assert spkcore.load_model(argument).corpus_name == "small"


@pytest.mark.parametrize("argument", ["Another model", "missing/" * 1000, "", 3], ids=["name", "long", "empty", "int"])
def test_load_model_rejects_unknown_model(argument):
    with pytest.raises(InputError, match="name of a model in the workspace"):
        spkcore.load_model(argument)
