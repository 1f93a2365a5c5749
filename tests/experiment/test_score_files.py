import numpy as np
import pandas as pd
import pytest

from spkcore.experiment.key_speakers import infer_key_speakers
from spkcore.experiment.results import Comparison
from spkcore.experiment.score_files import compare_scored_key, read_scored_key, summarize_scored_key
from spkcore.io.score_files import name_score_files
from spkcore.metrics.detection import Roc, compute_eer
from spkcore.storage.archive import load_record, save_record
from spkcore.utils.errors import InputError

SPEAKER_COUNT = 12
RECORDINGS_PER_SPEAKER = 6


@pytest.fixture(scope="module")
def trials():
    rng = np.random.default_rng(0)
    first_rows, second_rows = np.triu_indices(SPEAKER_COUNT * RECORDINGS_PER_SPEAKER, 1)
    table = pd.DataFrame({"enrol_row": first_rows, "test_row": second_rows})
    for side in ("enrol", "test"):
        table[f"{side}_speaker"] = table[f"{side}_row"] // RECORDINGS_PER_SPEAKER
        table[side] = [f"wav/id{row // RECORDINGS_PER_SPEAKER}/video/{row}.wav" for row in table[f"{side}_row"]]
    is_target = table["enrol_speaker"] == table["test_speaker"]
    noise = rng.normal(size=len(table))
    return table.assign(
        target=is_target,
        weak=noise + is_target,
        strong=noise + 3 * is_target,
        room=rng.choice(["a", "B", "b"], len(table)),
    )


@pytest.fixture
def read_files(trials, tmp_path):
    def read_with_tables(key=trials, labels=None, speakers=None):
        key_columns = [name for name in ("enrol", "test", "target", "room") if name in key]
        key[key_columns].to_csv(tmp_path / "key.csv", index=False)
        for name in ("weak", "strong"):
            shuffled = key.sample(frac=1, random_state=0)
            shuffled[["enrol", "test", name]].to_csv(tmp_path / name, sep=" ", header=False, index=False)
        table_paths = []
        for name, table in {"labels.csv": labels, "speakers.csv": speakers}.items():
            table_paths.append(None if table is None else tmp_path / name)
            if table is not None:
                pd.DataFrame(table).to_csv(tmp_path / name, index=False)
        return read_scored_key(tmp_path / "key.csv", [tmp_path / "weak", tmp_path / "strong"], *table_paths)

    return read_with_tables


def check_group(comparison, condition, trials, trial_mask):
    rows = trials[trial_mask]
    metrics = comparison.get_result("weak", condition).metrics
    is_accepted = rows["weak"] >= Roc(trials["weak"], trials["target"]).eer_threshold
    assert metrics["eer"] == pytest.approx(compute_eer(rows["weak"], rows["target"]))
    assert metrics["miss"] == pytest.approx(1 - is_accepted[rows["target"]].mean())
    assert metrics["false_alarm"] == pytest.approx(is_accepted[~rows["target"]].mean())


def test_summary_has_paired_verdict_and_can_be_saved(read_files, trials, tmp_path):
    summary = summarize_scored_key(read_files(), baseline=str(tmp_path / "weak"), by=["ROOM"])
    save_record(tmp_path / "comparison.spk", summary.comparison)
    comparison = load_record(tmp_path / "comparison.spk", Comparison)
    assert comparison.speaker_count == SPEAKER_COUNT
    assert [condition.lower() for condition in sorted(comparison.conditions, key=str.lower)] == [
        "all",
        "room=a",
        "room=b",
    ]
    assert summary.findings[0].startswith("strong is better than weak")
    assert comparison.compute_estimate("weak", "mean").value == compute_eer(trials["weak"], trials["target"])
    check_group(comparison, "room=a", trials, trials["room"] == "a")
    assert len(list(summary.tables.values())[-1]) == 6


def test_speaker_table_groups_trials_by_enrollment_speaker(read_files, trials):
    speakers = {
        "VoxCeleb1 ID": [f"id{index}" for index in range(11)],
        "Gender": ["Female"] * 8 + ["m"] * 3,
    }
    comparison = compare_scored_key(read_files(speakers=speakers), by=["gender"])
    assert comparison.conditions == ("all", "sex=f", "sex=m")  # The last speaker enrols only in target trials.
    check_group(comparison, "sex=f", trials, trials["enrol_speaker"] < 8)
    assert comparison.compute_estimate("weak", "sex=f").low is not None
    assert comparison.compute_estimate("weak", "sex=m").low is None
    assert any("sex=unknown" in note for note in comparison.notes)


def test_recording_labels_give_pairs_and_numbers_give_quartiles(read_files, trials):
    ids = pd.unique(trials[["enrol", "test"]].to_numpy().ravel())
    rows = np.arange(len(ids))
    labels = {"id": ids, "emotion": np.where(rows % 2, "sad", "neutral"), "age": rows // RECORDINGS_PER_SPEAKER}
    key = trials.assign(room=np.arange(len(trials)) % 100)
    comparison = compare_scored_key(read_files(key, labels), by=["emotion", "age", "room"], intervals=False)
    check_group(
        comparison, "emotion=neutral:sad", trials, (trials["enrol_row"] % 2 == 0) & (trials["test_row"] % 2 == 1)
    )
    check_group(comparison, "age=3", trials, trials["enrol_speaker"] == 3)
    check_group(comparison, "room=24 to under 49", trials, key["room"].between(24, 48))


@pytest.mark.parametrize(("column", "is_offered"), [("language", True), ("frontend", False)])
def test_measured_columns_of_an_embed_table_are_not_offered(read_files, trials, column, is_offered):
    labels = {"id": pd.unique(trials[["enrol", "test"]].to_numpy().ravel()), "emotion": "sad", "speed": 1, column: "x"}
    columns = read_files(trials, labels).columns
    assert "emotion" in columns
    assert ("speed" in columns) == is_offered


def test_column_of_impostor_types_is_evaluated_against_all_targets(read_files, trials):
    key = trials.assign(room=trials["room"].mask(trials["target"], "genuine"))
    comparison = compare_scored_key(read_files(key), by=["room"], intervals=False)
    check_group(comparison, "room=a", trials, key["room"].isin(["a", "genuine"]))


def test_unusable_input_is_rejected(read_files, trials):
    with pytest.raises(InputError, match="choose from 'room', 'speaker'"):
        compare_scored_key(read_files(), by=["accent"])
    with pytest.raises(InputError, match="none starts an enrolment id"):
        read_files(speakers={"speaker": ["x"], "accent": ["y"]})
    with pytest.raises(InputError, match=r"none is in labels\.csv"):
        read_files(labels={"id": ["x"], "speaker": ["y"]})
    with pytest.raises(InputError, match="both target and non-target"):
        read_files(trials[trials["target"]])


@pytest.mark.parametrize("id_style", ["paths", "opaque", "colliding numbers"])
def test_speakers_are_inferred_from_the_key(trials, id_style):
    key = trials[["enrol", "test", "target"]]
    if id_style == "opaque":
        key = key.assign(enrol=trials["enrol_row"].astype(str), test=trials["test_row"].astype(str))
    elif id_style == "colliding numbers":
        key = key.assign(enrol=trials["enrol_speaker"].astype(str), test=trials["test_row"].astype(str))
    speakers = infer_key_speakers(key)
    assert speakers.target_speaker_count == SPEAKER_COUNT
    assert np.array_equal(pd.factorize(speakers.enrollment)[0], trials["enrol_speaker"])
    assert np.array_equal(speakers.enrollment == speakers.test, trials["target"])


def test_models_take_the_label_of_their_target_recordings():
    key = pd.DataFrame(
        {"enrol": ["m1", "m2", "m1", "m2"], "test": ["a", "b", "c", "d"], "target": [True, True, False, False]}
    )
    speakers = infer_key_speakers(key, pd.DataFrame({"id": ["a", "b", "c"], "speaker": ["x", "x", "y"]}))
    assert list(speakers.names[speakers.enrollment]) == ["x"] * 4
    assert list(speakers.names[speakers.test]) == ["x", "x", "y", "d"]


def test_score_files_with_one_base_name_get_distinct_names():
    assert list(name_score_files(["exp/a/scores", "exp/b/scores", "exp/a/scores"])) == ["a/scores", "b/scores"]
