import pytest

from spkcore.audio.mfcc import MfccConfig
from spkcore.augmentation.config import AugmentationConfig
from spkcore.config import BackendConfig
from spkcore.corpus.read import read_recordings
from spkcore.frontend.ivector import IVectorConfig
from spkcore.frontend.pooled import CovarianceConfig, DictionaryConfig
from spkcore.frontend.ubm import UbmConfig
from spkcore.system.recipes import Recipe
from spkcore.system.training import train


@pytest.fixture(scope="session")
def demo(corpus_directory):
    return read_recordings(corpus_directory)


@pytest.fixture(scope="session")
def recipe():
    """The kinds of component that the default recipe has, at a size that trains in seconds."""
    ubm = UbmConfig(MfccConfig(n_mfcc=12, delta_order=1), n_components=8, n_iterations=2)
    frontends = {
        "ivector": IVectorConfig(ubm, rank=12, refit=True),
        "covariance": CovarianceConfig(MfccConfig(n_mfcc=10, delta_order=0, normalization="level")),
        "dictionary": DictionaryConfig(n_atoms=48, n_dimensions=20),
    }
    augmentation = AugmentationConfig(
        channels=("tel",),
        speeds=(1.1,),
        random_crops=True,
        shared_random_channel=True,
        random_channel=True,
        microphone_distortion=True,
    )
    return Recipe(
        frontends=frontends,
        backends=dict.fromkeys(frontends, BackendConfig(dimension=10, shrinkage=0.1)),
        augmentation=augmentation,
        bandwidth_dependent=True,
        bandwidth_mapping=True,
    )


@pytest.fixture(scope="session")
def training_result(demo, recipe, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPKCORE_HOME", str(tmp_path_factory.mktemp("workspace")))
        return train(demo, recipe)
