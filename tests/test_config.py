import pytest

from spkcore.config import BackendConfig, FusionConfig, parse_config, split_frontend_names
from spkcore.utils.errors import InputError


def test_parse_config_converts_text_and_uses_stored_keys():
    config = parse_config({"backends": {"a": {"n": "2"}}, "by_band": "true", "margin": 2}, FusionConfig)
    assert config.backends == {"a": BackendConfig(n=2)}
    assert config.bandwidth_dependent
    assert config.channel_penalty_scale == 2


@pytest.mark.parametrize(
    ("values", "config_type", "message"),
    [
        ({"dimensions": 5}, BackendConfig, "`dimensions` is not valid: the settings are projection, dimension,"),
        ({"dimension": 0}, BackendConfig, "`dimension` is not valid: Expected `int` >= 1"),
        ({"backends": {}, "bandwidth_dependent": True}, FusionConfig, "the settings are backends, by_band,"),
        ({"backends": {"a": {"size": 1}}}, FusionConfig, "`backends` is not valid: .* unknown field `size`"),
        ({}, FusionConfig, "missing required field `backends`"),
    ],
)
def test_parse_config_names_invalid_setting(values, config_type, message):
    with pytest.raises(InputError, match=message):
        parse_config(values, config_type)


def test_split_frontend_names_prefers_exact_name():
    assert split_frontend_names("a+b", ["a", "b"]) == ["a", "b"]
    assert split_frontend_names("a+b", ["a+b"]) == ["a+b"]
