"""`verify`, `enrol` and `identify`, with the bundled model."""

import json

import pytest

from spkcore import bundle

CLIPS = bundle.list_example_clips()


def test_verify_prints_both_error_rates_and_their_origin(cli):
    status, output, _ = cli("verify", CLIPS["john-1"], CLIPS["john-2"])
    result = json.loads(cli("verify", CLIPS["john-1"], CLIPS["john-2"], "--json")[1])
    assert (status, result["model"]) == (0, "bundled")
    assert f"missed {result['miss']:.1%} of same-speaker trials and accepted {result['false_alarm']:.1%}" in output
    assert result["measured_on"] in output
    assert "spkcore install" in output


def test_enrolled_people_are_identified(cli):
    assert "Nobody is enrolled yet" in cli("identify", CLIPS["john-1"])[2]
    assert cli("enrol", "John", CLIPS["john-1"])[:2] == (0, "Enrolled John with 1 recording.\n")
    cli("enrol", "Cori", CLIPS["cori-1"])
    for clip, expected_name in [("john-1", "John"), ("cori-2", "Cori"), ("ljspeech-1", None)]:
        status, output, _ = cli("identify", CLIPS[clip], "--json")
        result = json.loads(output)
        assert (status, result["name"], sorted(result["llrs"])) == (0, expected_name, ["Cori", "John"])
    assert cli("identify", CLIPS["john-2"])[1].startswith("John. The recording gives")


def test_enrol_queries_another_voice_and_stores_nothing_after_a_bad_file(cli, list_workspace_files, tmp_path):
    status, _, errors = cli("enrol", "John", CLIPS["john-1"], tmp_path / "missing.wav")
    assert (status, list_workspace_files()) == (2, set())
    status, _, errors = cli("enrol", "John", CLIPS["john-1"], CLIPS["john-2"], CLIPS["cori-1"])
    assert status == 0
    assert [line.split()[1] for line in errors.splitlines() if "does not sound like" in line] == ["cori-1.opus"]


def test_voice_option_selects_one_of_several_voices(cli, shared):
    interview = shared / "inputs" / "audio" / "interview-1.flac"
    status, _, errors = cli("enrol", "Guest", interview)
    assert status == 2
    assert "2 voices" in errors
    assert "--voice" in errors
    cli("enrol", "Host", interview, "--voice", 1)
    cli("enrol", "Guest", interview, "--voice", 2)
    assert json.loads(cli("identify", interview, "--voice", 2, "--json")[1])["name"] == "Guest"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--voice", "0"], "--voice must be a number from 1 or main or all, got '0'"),
        (["--channel", "all"], "--channel must be a number from 1, got 'all'"),
        (["--voice", "1"] * 3, "Give --voice once, or once for each of the 2 files"),
    ],
)
def test_verify_rejects_invalid_choices(cli, options, message):
    status, _, errors = cli("verify", CLIPS["john-1"], CLIPS["john-2"], *options)
    assert status == 2
    assert message in errors
