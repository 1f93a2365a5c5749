"""The universal background model (UBM), a GMM of all speakers' speech, and its training on a corpus."""

from functools import cached_property, reduce
from itertools import count
from operator import add
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from msgspec import field
from msgspec.structs import replace

from spkcore.audio.fbank import FbankConfig
from spkcore.audio.mfcc import MfccConfig, compute_mfcc, iterate_mfcc_blocks
from spkcore.config import Count, Settings
from spkcore.frontend.base import Frontend, FrontendConfig
from spkcore.frontend.gmm import Gmm, GmmStatistics, build_em_schedule, concatenate_gmms, train_gmm
from spkcore.storage.archive import compute_digest
from spkcore.storage.record import FrozenRecord
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import map_tasks, persist_results
from spkcore.utils.progress import track_progress

if TYPE_CHECKING:
    from spkcore.frontend.shard import Shard
    from spkcore.frontend.speech_data import ShardGroup, SpeechData

TARGET_FRAMES_PER_COMPONENT = 1000  # more add time and no accuracy
MIN_FRAMES_PER_COMPONENT = 100
MAX_FRAME_STRIDE = 4  # adjacent frames are nearly identical, so training subsamples them
MAX_FLOAT16_STATISTIC = 2048  # beyond this, float16 cannot represent every integer
SEX_NAMES = {"m": "male", "f": "female"}


class Ubm(FrozenRecord, frozen=True, eq=False, dict=True):
    KIND: ClassVar[str] = "Ubm"

    mfcc_config: MfccConfig = field(name="features")
    gmm: Gmm = field(name="gmm")
    notes: tuple[Notice, ...] = field(name="notes", default=())

    @cached_property
    def _digest(self) -> str:
        return compute_digest(self)

    def compute_statistics(self, speech_fbank: np.ndarray) -> np.ndarray:
        """Return `Gmm.compute_centered_statistics` of an utterance's log mel energies."""
        blocks = iterate_mfcc_blocks(speech_fbank, self.mfcc_config)
        return reduce(add, map(self.gmm.compute_centered_statistics, blocks))

    def load_shard_statistics(self, shard: "Shard", item_mask: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the statistics of a shard's selected items. They are cached, as float16 if their range allows."""

        def compute_shard_statistics() -> np.ndarray:
            from spkcore.audio.float16 import convert_to_float16

            speech_fbanks = shard.load_speech(self.mfcc_config.fbank_config)
            statistics = np.stack([self.compute_statistics(speech_fbank) for speech_fbank in speech_fbanks])
            if max(statistics.max(), -statistics.min()) < MAX_FLOAT16_STATISTIC:
                return convert_to_float16(statistics)
            return statistics

        return shard.get_or_compute_rows(self._digest, compute_shard_statistics, item_mask)


class UbmFrontend(Frontend, frozen=True, eq=False):
    """Base class of the front ends that are built on a UBM."""

    ubm: Ubm = field(name="ubm")

    @property
    def fbank_config(self) -> FbankConfig:
        return self.ubm.mfcc_config.fbank_config


class UbmConfig(Settings, frozen=True):
    """`sex` is "pooled", "m" or "f" for one sex's speech, or "joined" for a male and a female GMM concatenated.

    Each EM step but the last takes one in `subsampling` of its frames, and the next step takes others. It keeps
    at least MIN_FRAMES_PER_COMPONENT.
    """

    mfcc_config: MfccConfig = field(name="features", default=MfccConfig())
    n_components: Count = field(name="components", default=512)
    sex: Literal["pooled", "m", "f", "joined"] = field(name="sex", default="pooled")
    n_iterations: Count = field(name="iterations", default=8)
    subsampling: Count = field(name="subsampling", default=1)

    def select_training_rows(self, data: "SpeechData") -> np.ndarray:
        """Return a mask of the utterances that train this UBM."""
        if self.sex not in SEX_NAMES:
            return data.training_mask
        row_mask = data.training_mask & (data.labels["sex"] == self.sex).to_numpy()
        if not row_mask.any():
            raise InputError(
                f"This recipe trains a model for each sex, and no speaker is labelled {SEX_NAMES[self.sex]}."
            )
        return row_mask

    def train_ubm(self, data: "SpeechData") -> Ubm:
        """Train the UBM, or load it from the cache."""
        if self.sex != "joined":
            return data.get_or_compute(self, Ubm, lambda: self._run_em(data))
        if not set(SEX_NAMES) <= set(data.labels["sex"][data.training_mask]):
            ubm = replace(self, sex="pooled").train_ubm(data)
            notice = Notice("ubm_pooled", "The corpus does not label both sexes, so one pooled GMM is used.")
            return replace(ubm, notes=(*ubm.notes, notice))
        male, female = (
            replace(self, sex=sex, n_components=self.n_components // 2).train_ubm(data) for sex in SEX_NAMES
        )
        return Ubm(self.mfcc_config, concatenate_gmms([male.gmm, female.gmm]), male.notes + female.notes)

    def _run_em(self, data: "SpeechData") -> Ubm:
        row_mask = self.select_training_rows(data)
        frame_rate = self.mfcc_config.fbank_config.frame_rate
        speech_duration = data.labels["speech"][row_mask].sum()
        n_components = int(np.clip(speech_duration * frame_rate / MIN_FRAMES_PER_COMPONENT, 1, self.n_components))
        target_duration = TARGET_FRAMES_PER_COMPONENT * n_components / frame_rate
        frame_stride = int(np.clip(speech_duration / target_duration, 1, MAX_FRAME_STRIDE))
        groups = data.group_shards(data.subsample_rows(row_mask, frame_stride * target_duration))
        frame_sets = persist_results(_load_frames, [(group, self.mfcc_config, frame_stride) for _, group in groups])

        frames_per_component = min(speech_duration * frame_rate / n_components, TARGET_FRAMES_PER_COMPONENT)
        max_subsampling = min(self.subsampling, max(1, int(frames_per_component // MIN_FRAMES_PER_COMPONENT)))
        schedule = build_em_schedule(n_components, self.n_iterations)
        remaining_steps = count(len(schedule), -1)  # an E step with one component precedes the schedule

        def run_e_step(gmm: Gmm) -> GmmStatistics:
            stride = max(1, n_components // len(gmm.weights) // 2)  # a small mixture needs fewer frames
            step = next(remaining_steps)
            subsampling = max_subsampling if step else 1
            tasks = [(frames, gmm, step % subsampling * stride, subsampling * stride) for frames in frame_sets]
            return reduce(add, map_tasks(_compute_em_statistics, tasks, "threads"))

        ubm_name = f"{SEX_NAMES[self.sex]} UBM" if self.sex in SEX_NAMES else "UBM"
        steps = track_progress(schedule, len(schedule), f"Training the {ubm_name} of {n_components}", data.progress)
        gmm = train_gmm(run_e_step, self.mfcc_config.feature_dimension, steps, data.seed)
        if n_components == self.n_components:
            return Ubm(self.mfcc_config, gmm)
        text = (
            f"{speech_duration:,.0f} s of speech give the {ubm_name} {n_components} components, "
            f"not {self.n_components}."
        )
        return Ubm(self.mfcc_config, gmm, (Notice("ubm_components_reduced", text),))


class UbmFrontendConfig(FrontendConfig, frozen=True):
    ubm: UbmConfig = field(name="ubm", default=UbmConfig())

    @property
    def fbank_config(self) -> FbankConfig:
        return self.ubm.mfcc_config.fbank_config


def _load_frames(group: "ShardGroup", mfcc_config: MfccConfig, stride: int) -> np.ndarray:
    frame_sets = []
    for shard, item_mask in group:
        for speech_fbank in shard.load_speech(mfcc_config.fbank_config, item_mask):
            frame_sets.append(compute_mfcc(speech_fbank, mfcc_config)[::stride].copy())  # a view would keep all frames
    return np.concatenate(frame_sets)


def _compute_em_statistics(frames: np.ndarray, gmm: Gmm, start: int, stride: int) -> GmmStatistics:
    return gmm.compute_statistics(frames[start::stride], order=2)
