"""The front ends that a model file may hold, and the configurations that a recipe may hold."""

from spkcore.frontend.ivector import IVector, IVectorConfig
from spkcore.frontend.onnx_import import OnnxConfig
from spkcore.frontend.onnx_network import Onnx
from spkcore.frontend.pooled import Covariance, CovarianceConfig, Dictionary, DictionaryConfig
from spkcore.frontend.sex_classifier import SexClassifier, SexClassifierConfig
from spkcore.frontend.ssv import Ssv, SsvConfig
from spkcore.frontend.supervector import Supervector, SupervectorConfig
from spkcore.frontend.whisper import Whisper, WhisperConfig

AnyFrontend = IVector | Ssv | Supervector | SexClassifier | Covariance | Dictionary | Whisper | Onnx
AnyFrontendConfig = (
    IVectorConfig
    | SsvConfig
    | SupervectorConfig
    | SexClassifierConfig
    | CovarianceConfig
    | DictionaryConfig
    | WhisperConfig
    | OnnxConfig
)
