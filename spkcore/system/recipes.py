"""Recipes: every setting that determines how a system is trained."""

import os
from pathlib import Path

import msgspec
from msgspec import field
from msgspec.structs import replace

from spkcore.audio.fbank import FbankConfig
from spkcore.audio.mfcc import MfccConfig
from spkcore.audio.utterance import MIN_SPEECH_SECONDS
from spkcore.augmentation.config import AugmentationConfig
from spkcore.config import BackendConfig, FusionConfig, parse_config, split_frontend_names
from spkcore.frontend.ivector import IVectorConfig
from spkcore.frontend.onnx_import import OnnxConfig
from spkcore.frontend.pooled import CovarianceConfig
from spkcore.frontend.registry import AnyFrontendConfig
from spkcore.frontend.sex_classifier import SexClassifierConfig
from spkcore.frontend.ssv import SsvConfig
from spkcore.frontend.ubm import UbmConfig
from spkcore.frontend.whisper import WhisperConfig
from spkcore.system.subsystem import Sex
from spkcore.system.trial_scoring import SEX_FRONTEND
from spkcore.utils.errors import InputError


class Recipe(FusionConfig, frozen=True, kw_only=True):
    """Front ends, the augmentation of their training data, and the back ends of a `FusionConfig`.

    A front end without a back end is trained only so that its embeddings can be explored. With a front end called
    "sex", each back end's name ends in "m" or "f", and it scores that sex alone. A corpus of vectors needs no front
    end, and gets the back end `vector_backend`.

    If there are `calibration_speakers`, their recordings train nothing and alone calibrate the system. Otherwise the
    calibration is cross-fitted over all training speakers.
    """

    summary: str = field(name="summary", default="")
    frontends: dict[str, AnyFrontendConfig] = field(name="frontends")
    vector_backend: BackendConfig = field(name="on_vectors", default=BackendConfig(dimension=150))
    augmentation: AugmentationConfig = field(name="copies", default=AugmentationConfig())
    seed: int = field(name="seed", default=0)
    min_speech_duration: float = field(name="min_speech", default=MIN_SPEECH_SECONDS)
    calibration_speakers: tuple[str, ...] = field(name="calibration_speakers", default=())

    def __post_init__(self) -> None:
        if not self.backends:
            raise InputError("A recipe needs at least one back end.")
        if self.bandwidth_mapping and not self.bandwidth_dependent:
            raise InputError("A recipe that is bridged must also be by_band.")
        scorable_names = [name for name in self.frontends if name != SEX_FRONTEND]
        for backend_name in self.backends:
            frontend_names = split_frontend_names(backend_name, scorable_names)
            for name in frontend_names:
                if name not in scorable_names:
                    choices = ", ".join(scorable_names)
                    raise InputError(f"There is no front end {name!r} to score: choose from {choices}.")
            if len(set(frontend_names)) < len(frontend_names):
                raise InputError(f"The back end {backend_name!r} names one front end twice.")

    def replace_weights(self, location: str) -> "Recipe":
        """Return a copy that reads its pretrained weights from another file, directory or repository."""
        pretrained_frontends = {
            name: replace(config, model=location)
            for name, config in self.frontends.items()
            if isinstance(config, OnnxConfig | WhisperConfig)
        }
        if not pretrained_frontends:
            raise InputError("This recipe uses no pretrained weights: choose best or wespeaker.")
        return replace(self, frontends=self.frontends | pretrained_frontends)

    def replace_backend(self, backend_name: str, config: BackendConfig) -> "Recipe":
        """Return a copy with only this back end and its front ends, or with `config` for every back end if ""."""
        if not backend_name:
            return replace(self, backends=dict.fromkeys(self.backends, config), vector_backend=config)
        # Validated with all the front ends first, so that an error can list them.
        recipe = replace(self, backends={backend_name: config}, vector_backend=config)
        used_names = split_frontend_names(backend_name, self.frontends)
        return replace(recipe, frontends={name: self.frontends[name] for name in self.frontends if name in used_names})


def parse_backend_sex(backend_name: str) -> Sex:
    """Return the sex that a back end serves in a recipe with a "sex" front end."""
    if backend_name.endswith("m"):
        return "m"
    if backend_name.endswith("f"):
        return "f"
    raise InputError(f"With a front end called 'sex', a back end's name must end in 'm' or 'f', got {backend_name!r}.")


# LDA finds fewer directions than there are speakers, so speed copies help a small corpus. They harm a large one.
_AUGMENTATION = AugmentationConfig(
    channels=("tel", "room"),
    speeds=(0.9, 1.1, 0.84, 1.17),
    random_crops=True,
    shared_random_channel=True,
    random_channel=True,
    target_speaker_count=250,
)
_MFCC = MfccConfig(n_mels=30, noise_floor_db=37, n_mfcc=20)
_UBM = UbmConfig(_MFCC, n_components=256)
_IVECTOR_BACKEND = BackendConfig(
    projection="none", scorer="moment-plda", shrinkage=0.4, plda_shrinkage=0.45, balance=0.5
)
_POOLED_BACKEND = BackendConfig(dimension=320, shrinkage=0.4, scorer="moment-plda", plda_shrinkage=0.3, balance=0.5)


def _build_ivector_config(mfcc_config: MfccConfig) -> IVectorConfig:
    return IVectorConfig(replace(_UBM, mfcc_config=mfcc_config), rank=150, refit=True)


_IVECTOR_FRONTENDS: dict[str, AnyFrontendConfig] = {
    "ivector": IVectorConfig(_UBM, refit=True),
    "level-ivector": _build_ivector_config(replace(_MFCC, normalization="level")),
    "linear-ivector": _build_ivector_config(replace(_MFCC, n_mels=32, noise_floor_db=42, spacing="linear")),
}


def _build_fused_recipe(summary: str, **extra_subsystems: tuple[AnyFrontendConfig, BackendConfig]) -> Recipe:
    """One back end takes all the i-vectors. It can cancel their correlated noise, which score fusion cannot."""
    frontends = dict(_IVECTOR_FRONTENDS)
    backends = {"+".join(_IVECTOR_FRONTENDS): _IVECTOR_BACKEND}
    pooled_subsystems = {"covariance": (CovarianceConfig(), _POOLED_BACKEND)} | extra_subsystems
    for name, (frontend, backend) in pooled_subsystems.items():
        frontends[name] = frontend
        backends[name] = backend
    frontends["ssv"] = SsvConfig(_UBM)
    return Recipe(
        summary=summary,
        frontends=frontends,
        backends=backends,
        augmentation=replace(_AUGMENTATION, microphone_distortion=True),
        bandwidth_dependent=True,
        bandwidth_mapping=True,
        channel_penalty_scale=1.4,
        corpus_compensation=True,
    )


WLDA_PAPER_UBM = UbmConfig(
    MfccConfig(low_frequency=300, high_frequency=3400, n_mfcc=13, delta_order=1, normalization="warp"), n_components=512
)
_WLDA_PAPER_BACKEND = BackendConfig(
    projection="wlda", dimension=150, n=4, length_norm=False, scorer="ht-plda", score_norm="s-norm"
)
_FISHERVOICE_PAPER_FBANK = FbankConfig(
    sample_rate=8000, frame_length_ms=30, frame_shift_ms=15, n_mels=24, low_frequency=20, high_frequency=4000
)
FISHERVOICE_PAPER_UBM = UbmConfig(MfccConfig(_FISHERVOICE_PAPER_FBANK, n_mfcc=13), n_components=1024, sex="joined")
# The paper keeps every dimension that the data allow, and a back end reduces a larger number to that.
FISHERVOICE_PAPER_BACKEND = BackendConfig(projection="fishervoice", dimension=294, length_norm=False, scorer="cosine")

RECIPES = {
    "default": _build_fused_recipe("I-vectors and pooled spectra, augmented and fused. It needs no download."),
    "best": _build_fused_recipe(
        "The default, fused with the first layers of Whisper, which it downloads.",
        whisper=(WhisperConfig(), replace(_POOLED_BACKEND, shrinkage=0.1)),
    ),
    "wespeaker": Recipe(
        summary="A pretrained speaker model in ONNX form, which it downloads and calibrates.",
        frontends={"onnx": OnnxConfig()},
        backends={"onnx": BackendConfig(projection="none", shrinkage=0.5, scorer="moment-plda", plda_shrinkage=0.8)},
        bandwidth_dependent=True,
        augmentation=replace(_AUGMENTATION, speeds=()),
    ),
    "ivector": Recipe(
        summary="One i-vector system with LDA and PLDA, at the size of Kaldi's, on the recordings as they are.",
        frontends={
            "ivector": IVectorConfig(
                UbmConfig(MfccConfig(n_mels=30, noise_floor_db=37), subsampling=3), n_iterations=3, initialization="pca"
            )
        },
        backends={"ivector": BackendConfig(dimension=200, shrinkage=0.1, plda_shrinkage=0.6)},
        bandwidth_dependent=True,
        bandwidth_mapping=True,
    ),
    "wlda-paper": Recipe(
        summary="Kanagasundaram and others (2012): for each sex, i-vectors of rank 500, WLDA, HT-PLDA and S-norm.",
        frontends={
            "ivector-m": IVectorConfig(replace(WLDA_PAPER_UBM, sex="m"), rank=500),
            "ivector-f": IVectorConfig(replace(WLDA_PAPER_UBM, sex="f"), rank=500),
            SEX_FRONTEND: SexClassifierConfig(WLDA_PAPER_UBM),
        },
        backends={"ivector-m": _WLDA_PAPER_BACKEND, "ivector-f": _WLDA_PAPER_BACKEND},
        vector_backend=_WLDA_PAPER_BACKEND,
        augmentation=AugmentationConfig(channels=("tel",)),
    ),
    "fishervoice-paper": Recipe(
        summary="Li, Jiang and Meng (2010): structured score vectors of 1,024 components, Fishervoice and cosine.",
        frontends={"ssv": SsvConfig(FISHERVOICE_PAPER_UBM)},
        backends={"ssv": FISHERVOICE_PAPER_BACKEND},
        vector_backend=FISHERVOICE_PAPER_BACKEND,
    ),
}


def load_recipe(name_or_path: str) -> Recipe:
    """Return a built-in recipe, or read one from a JSON file."""
    if name_or_path in RECIPES:
        return RECIPES[name_or_path]
    from spkcore.io.text import open_text  # imported here, since loading a model does not need it

    path = Path(name_or_path)
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises OSError for a very long name)
        raise InputError(f"There is no recipe {name_or_path!r}: choose from {', '.join(RECIPES)}, or give a JSON file.")
    with open_text(path) as file:
        text = file.read()
    try:
        return parse_config(msgspec.json.decode(text, type=dict), Recipe)
    except msgspec.DecodeError as error:
        raise InputError(f"The recipe {name_or_path} is not a JSON object: {error}.") from None
