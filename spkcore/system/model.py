"""A trained system: front ends, back ends, and the calibration that fuses their scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar
from warnings import warn

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike

from spkcore import bundle
from spkcore.audio.utterance import MIN_SPEECH_SECONDS, QUALITY_COLUMNS, Utterance
from spkcore.audio.voices import MAIN_VOICE, Voice, VoiceChoice
from spkcore.calibration.model import Calibration
from spkcore.calibration.quality import QualityMeasures, RecordingQuality
from spkcore.frontend.registry import AnyFrontend
from spkcore.metrics.costs import Costs
from spkcore.storage.archive import compute_digest, load_record
from spkcore.storage.record import FrozenRecord
from spkcore.system import decisions, inputs
from spkcore.system.channel_features import ChannelSubspace
from spkcore.system.decisions import DECISION_COSTS, VerificationResult
from spkcore.system.identification import IdentificationResult, decide_identification
from spkcore.system.inputs import EmbeddedUtterance, ReadOptions, Recording, Recordings
from spkcore.system.subsystem import NARROWBAND, WIDEBAND, Subsystem
from spkcore.system.training_sketch import TrainingSketch
from spkcore.system.trial_scoring import Enrollments, score_subsystems
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

FUSION_BLOCK_ELEMENTS = 1 << 16
MAX_LOG_DURATION = 20  # keeps the exponential of a user's embedding column finite


class System(FrozenRecord, frozen=True, eq=False, kw_only=True):
    """A trained speaker-recognition model, as `spkcore.load_model()` and `train(...).system` return it.

    A *recording* is a path, the bytes of an audio file, a binary file, or an array of samples. An array is float
    (full scale is 1) or integer PCM, with shape (samples,), (samples, channels) or (channels, samples).

    An embedding concatenates those of the front ends in `frontend_dimensions`, followed by three quality values:
    the log of the speech duration in seconds, 1 for narrow-band speech, and the deviation of the log energy.
    A system that was trained on a user's own vectors has no `frontends`, and scores only such vectors.

    Attributes
    ----------
    frontends : dict
        The trained front ends by name, including those that no subsystem scores.
    frontend_dimensions : dict
        The dimension of each front end in the embedding, in order.
    subsystems : tuple of Subsystem
        The back ends whose scores are fused.
    calibration : Calibration or None
        The fusion. A system without it has one subsystem, whose scores are returned unchanged.
    frontend_fingerprints : dict
        The `VectorSet.frontend` of each front end's embeddings.
    speakers : tuple of str
        The training speakers.
    recipe : dict
        The training recipe, as JSON values.
    notes : tuple of Notice
        What training assumed or reduced.
    training_sketch : TrainingSketch or None
        Identifies the training speakers in a test set, whatever their names.
    """

    KIND: ClassVar[str] = "System"

    frontends: dict[str, AnyFrontend] = field(name="frontends", default_factory=dict)
    frontend_dimensions: dict[str, int] = field(name="layout")
    subsystems: tuple[Subsystem, ...] = field(name="members")
    calibration: Calibration | None = field(name="calibration", default=None)
    channel_subspace: ChannelSubspace | None = field(name="channels", default=None)
    frontend_fingerprints: dict[str, str] = field(name="marks", default_factory=dict)
    corpus_name: str = field(name="corpus", default="")
    speakers: tuple[str, ...] = field(name="speakers", default=())
    recipe: dict[str, Any] = field(name="recipe", default_factory=dict)
    notes: tuple[Notice, ...] = field(name="notes", default=())
    training_sketch: TrainingSketch | None = field(name="training_sketch", default=None)

    def __repr__(self) -> str:
        return (
            f"<System frontends={list(self.frontend_dimensions)} embedding_dimension={self.embedding_dimension} "
            f"training_speakers={len(self.speakers)} calibrated={self.calibration is not None}>"
        )

    def extract_embeddings(
        self,
        recordings: Recordings,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        voice: VoiceChoice = "main",
        min_speech_duration: float = MIN_SPEECH_SECONDS,
    ) -> np.ndarray:
        """Compute the embedding of each recording.

        Parameters
        ----------
        recordings : recording or list of recordings
            Paths, bytes, binary files or arrays, in any mixture. One array is always one recording.
        sample_rate : int, optional
            The sample rate in Hz of the arrays, which require it. Files state their own.
        channel : int, optional
            The channel, from 0, of recordings that have several. By default it is the one that carries the speech.
        voice : int, "main", "all" or None, optional
            The voice of recordings that have several: its index in `find_voices`, "main" for the one with most speech
            (with a warning), or None to raise `VoiceChoiceError`. "all" takes any sound as the speech of one person.
        min_speech_duration : float, optional
            The shortest usable speech, from 0.3 to 60 seconds.

        Returns
        -------
        ndarray of shape (n_recordings, embedding_dimension)
            Float32 embeddings. Compare them with `score_trials`: their cosine is not a speaker score.

        Raises
        ------
        InputError
            If a recording cannot be decoded, has too little speech, or has different speech in its channels.
        """
        options = ReadOptions(sample_rate, channel, voice, min_speech_duration)
        embeddings = []
        for embedded in inputs.iterate_embedded(self, recordings, "recordings", options):
            embeddings.append(embedded.embedding)
            for notice in embedded.warnings:
                if notice.code == MAIN_VOICE:
                    warn(notice, stacklevel=2)
        return np.array(embeddings, np.float32).reshape(-1, self.embedding_dimension)

    def verify_speaker(
        self,
        enrollment: Recordings,
        test: Recording,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        voice: VoiceChoice = None,
        costs: Costs = DECISION_COSTS,
    ) -> VerificationResult:
        """Decide whether `test` has the same speaker as `enrollment`.

        The decision is `llr >= ln(Cfa (1 - P) / (Cmiss P))`, the Bayes threshold of `costs`.

        Parameters
        ----------
        enrollment : recording or list of recordings
            Speech of one speaker.
        test : recording
            The speech in question.
        sample_rate, channel, voice : optional
            As for `extract_embeddings`, but by default a recording with several voices raises `VoiceChoiceError`.
        costs : Costs, optional
            The costs of a miss and of a false alarm, and the prior P of the same speaker. The default is 1, 1, 0.03.

        Returns
        -------
        VerificationResult
            With `llr` (a natural-log likelihood ratio), `same_speaker`, `threshold` and `warnings`.

        Raises
        ------
        InputError
            If `enrollment` is empty, or a recording cannot be used.
        """
        options = ReadOptions(sample_rate, channel, voice)
        enrolled = list(inputs.iterate_embedded(self, enrollment, "enrollment", options))
        embedded_test = inputs.embed_recording(self, test, "test", options)
        return decisions.decide_verification(self, enrolled, embedded_test, costs)

    def identify_speaker(
        self,
        enrollments: Mapping[str, Recordings],
        test: Recording,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        voice: VoiceChoice = None,
        costs: Costs = DECISION_COSTS,
    ) -> IdentificationResult:
        """Decide which of the enrolled speakers, if any, is the speaker of `test` (open-set identification).

        The threshold lies above the LLRs that the enrolled speakers get as each other, so it adapts to their number
        and to a shared microphone. `costs` moves it as much as that of `verify_speaker`, which it equals for one.

        Parameters
        ----------
        enrollments : dict
            Each speaker's name, and their recording or list of recordings.
        test : recording
            The speech in question.
        sample_rate, channel, voice : optional
            As for `extract_embeddings`, but by default a recording with several voices raises `VoiceChoiceError`.
        costs : Costs, optional
            As for `verify_speaker`.

        Returns
        -------
        IdentificationResult
            With `name` (None below the threshold or in a tie), `candidates`, `llrs` (best first), `threshold`
            and `warnings`.

        Raises
        ------
        InputError
            If there are no speakers, a speaker has no recordings, or a recording cannot be used.
        """
        options = ReadOptions(sample_rate, channel, voice)
        embeddings, warnings = inputs.embed_enrollments(self, enrollments, options)
        embedded_test = inputs.embed_recording(self, test, "test", options)
        return decide_identification(self, embeddings, embedded_test, costs, warnings)

    def identify_embeddings(
        self, enrollments: Mapping[str, np.ndarray], test: EmbeddedUtterance, costs: Costs = DECISION_COSTS
    ) -> IdentificationResult:
        """Like `identify_speaker`, for enrolments that are already embeddings of shape (recordings, D)."""
        return decide_identification(self, enrollments, self.embed_recording(test), costs)

    def embed_recording(
        self,
        recording: Recording,
        *,
        sample_rate: int | None = None,
        name: str | None = None,
        channel: int | None = None,
        voice: VoiceChoice = None,
        min_speech_duration: float = MIN_SPEECH_SECONDS,
    ) -> EmbeddedUtterance:
        """Decode and embed one recording, called `name` in messages.

        The result is itself accepted as a recording, so one that is used in many trials is processed only once.
        """
        options = ReadOptions(sample_rate, channel, voice, min_speech_duration)
        return inputs.embed_recording(self, recording, "the recording", options, name)

    def find_voices(
        self, recording: Recording, *, sample_rate: int | None = None, channel: int | None = None
    ) -> tuple[Voice, ...]:
        """Find who speaks when. Each voice has `turns` of (start, end) seconds, and they are in order of appearance."""
        return self.embed_recording(recording, sample_rate=sample_rate, channel=channel, voice="main").voices

    def score_trials(
        self, enrollments: Enrollments, tests: np.ndarray, enrollment_indices: ArrayLike, test_indices: ArrayLike
    ) -> np.ndarray:
        """Score enrolment `enrollment_indices[k]` against test `test_indices[k]`, for each k.

        Parameters
        ----------
        enrollments : ndarray of shape (E, D), or list of ndarray of shape (n_recordings, D)
            Embeddings from `extract_embeddings`.
        tests : ndarray of shape (T, D)
        enrollment_indices, test_indices : array-like of int, of shape (n_trials,)

        Returns
        -------
        ndarray of shape (n_trials,)
            Natural-log likelihood ratios.
        """
        scored = score_subsystems(self, enrollments, tests, enrollment_indices, test_indices)
        trial_count, subsystem_count = scored.scores.shape
        if self.calibration is None:
            return scored.scores[:, 0]
        llrs = np.empty(trial_count)
        for trials in iterate_blocks(trial_count, subsystem_count, FUSION_BLOCK_ELEMENTS):
            llrs[trials] = self.calibration.compute_llrs(scored.scores[trials], scored.compute_quality(trials))
        return llrs

    def compute_subsystem_scores(
        self, enrollments: Enrollments, tests: np.ndarray, enrollment_indices: ArrayLike, test_indices: ArrayLike
    ) -> tuple[np.ndarray, QualityMeasures]:
        """Return the inputs of the calibration: the (trials, subsystems) scores and the quality measures."""
        scored = score_subsystems(self, enrollments, tests, enrollment_indices, test_indices)
        return scored.scores, scored.compute_quality(slice(None))

    def fuse_scores(self, scores: np.ndarray, quality: QualityMeasures) -> np.ndarray:
        """Convert the result of `compute_subsystem_scores` to log likelihood ratios."""
        return scores[:, 0] if self.calibration is None else self.calibration.compute_llrs(scores, quality)

    @property
    def embedding_dimension(self) -> int:
        quality_dimension = len(QUALITY_COLUMNS) if self.frontends else 0
        return sum(self.frontend_dimensions.values()) + quality_dimension

    @property
    def fingerprint(self) -> str:
        """The `VectorSet.frontend` of the embeddings that it scores, or "" if that is unknown."""
        fingerprints = [self.frontend_fingerprints.get(name, "") for name in self.frontend_dimensions]
        return f"system-{compute_digest(fingerprints)[:8]}" if self.frontends else fingerprints[0]

    def get_audio_frontends(self) -> dict[str, AnyFrontend]:
        """Return the front ends that make the embedding. Raises InputError if the system has none."""
        if not self.frontends:
            raise InputError("This model was trained on vectors, so it has no front end and cannot read audio.")
        return {name: self.frontends[name] for name in self.frontend_dimensions}

    def embed_utterance(self, utterance: Utterance) -> np.ndarray:
        """Return the (D,) embedding of decoded speech."""
        embeddings_by_frontend = {
            name: frontend.extract_embeddings([utterance.compute_speech_fbank(frontend.fbank_config)])
            for name, frontend in self.get_audio_frontends().items()
        }
        quality_columns = {name: [value] for name, value in utterance.quality_measures.items()}
        return self.join_embeddings(embeddings_by_frontend, quality_columns)[0]

    def join_embeddings(self, embeddings_by_frontend: Mapping[str, np.ndarray], labels: Any) -> np.ndarray:
        """Concatenate the front ends' embeddings and the `QUALITY_COLUMNS` of the table `labels`."""
        blocks = [embeddings_by_frontend[name] for name in self.frontend_dimensions]
        if self.frontends:
            try:
                blocks += [np.log(labels["speech"]), labels["narrow"], labels["clarity"]]
            except (KeyError, TypeError):
                message = "The model needs each recording's duration and quality, which these vectors lack."
                raise InputError(message) from None
        return np.column_stack(blocks).astype(np.float32, copy=False)

    def select_embeddings(self, embeddings: np.ndarray, frontend_names: Sequence[str]) -> np.ndarray:
        """Return the columns of the named front ends, in the order of `frontend_names`."""
        columns = {}
        start = 0
        for name, dimension in self.frontend_dimensions.items():
            columns[name] = slice(start, start + dimension)
            start += dimension
        blocks = [embeddings[:, columns[name]] for name in frontend_names]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def get_recording_quality(self, embeddings: np.ndarray) -> RecordingQuality:
        """Return the quality values at the end of the embeddings, or zeros if the system has no front ends."""
        if not self.frontends:
            return RecordingQuality(*np.zeros((len(QUALITY_COLUMNS), len(embeddings))))
        log_duration, is_narrowband, log_energy_std = embeddings[:, -len(QUALITY_COLUMNS) :].T.astype(float)
        return RecordingQuality(np.exp(np.minimum(log_duration, MAX_LOG_DURATION)), is_narrowband, log_energy_std)

    def get_bandwidths(self, embeddings: np.ndarray) -> np.ndarray:
        """Return `WIDEBAND` or `NARROWBAND` for each embedding."""
        return np.where(self.get_recording_quality(embeddings).narrowband_fraction > 0, NARROWBAND, WIDEBAND)

    def check_embeddings(self, fingerprint: str, dimension: int, name: str) -> None:
        """Raise InputError if the embeddings called `name` have another dimension or front end."""
        is_other_frontend = bool(fingerprint and self.fingerprint and fingerprint != self.fingerprint)
        if dimension == self.embedding_dimension and not is_other_frontend:
            return
        actual_origin = f" from the front end {fingerprint}" if fingerprint else ""
        expected_origin = f" from the front end {self.fingerprint}" if self.fingerprint else ""
        remedy = ": make them with `spkcore embed` and this model" if self.frontends else ""
        raise InputError(
            f"{name} has {dimension} dimensions{actual_origin}, "
            f"but the model takes {self.embedding_dimension}{expected_origin}{remedy}."
        )


def read_model(path: str | Path | None = None) -> System:
    """Read a model file, by default the bundled one. `spkcore.load_model` also takes a name in the workspace."""
    return load_record(path or bundle.MODEL_PATH, System)
