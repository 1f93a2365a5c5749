import gzip
import json

import pytest

from spkcore.corpus.read import read_corpus
from spkcore.utils.errors import InputError

COLUMNS = ("id", "speaker", "sex", "side", "start", "end")
SOURCE = {"type": "file", "channels": [0, 1], "source": "r.wav"}
RECORDING = {"id": "r", "sources": [SOURCE], "duration": 9}
SUPERVISION = {"id": "u", "recording_id": "r", "start": 1, "duration": 2, "channel": 1, "speaker": "s", "gender": "F"}
CUT = {"id": "c", "start": 4, "duration": 5, "channel": 1, "recording": RECORDING, "supervisions": [SUPERVISION]}


def test_read_lhotse_recordings_and_supervisions(write_file, format_labels, tmp_path):
    write_file("x_recordings_dev.jsonl.gz", gzip.compress(json.dumps(RECORDING).encode()))
    write_file("x_supervisions_dev.jsonl.gz", gzip.compress(json.dumps(SUPERVISION).encode()))
    assert format_labels(read_corpus(tmp_path), *COLUMNS) == ["u s f 1 1.0 3.0"]


def test_read_lhotse_cuts(write_file, format_labels):
    assert format_labels(read_corpus(write_file("cuts.jsonl", json.dumps(CUT))), *COLUMNS) == ["u s f 1 5.0 7.0"]


def write_cuts(write_file, *cuts):
    return write_file("cuts.jsonl", "\n".join(map(json.dumps, cuts)))


@pytest.mark.parametrize("id_prefix", ["", "cut-"])
def test_overlapping_supervisions_of_trimmed_cuts_are_read_once(write_file, format_labels, id_prefix):
    intervals = {"a": (0, 5), "b": (4, 9), "c": (1, 2)}

    def trim_to_supervision(own_id):
        cut_start, cut_end = intervals[own_id]
        supervisions = [
            SUPERVISION | {"id": name, "speaker": name, "start": start - cut_start, "duration": end - start}
            for name, (start, end) in intervals.items()
            if start < cut_end and end > cut_start
        ]
        times = {"start": cut_start, "duration": cut_end - cut_start}
        return CUT | times | {"id": id_prefix + own_id, "supervisions": supervisions}

    corpus = read_corpus(write_cuts(write_file, *map(trim_to_supervision, intervals)))
    assert sorted(format_labels(corpus, "speaker", "start", "end")) == ["a 0.0 5.0", "b 4.0 9.0", "c 1.0 2.0"]


def test_cut_channels_and_resampling_are_honored(write_file, format_labels):
    transform = {"name": "Resample", "kwargs": {"source_sampling_rate": 16000, "target_sampling_rate": 8000}}
    supervision = SUPERVISION | {"channel": [0, 1], "custom": {"emotion": "sad"}}
    cut = CUT | {"recording": RECORDING | {"transforms": [transform]}, "supervisions": [supervision]}
    corpus = read_corpus(write_cuts(write_file, cut))
    assert format_labels(corpus, "side", "resample_rate", "emotion") == ["1 8000 sad"]
    recording = RECORDING | {"sources": [SOURCE | {"channels": [0, 1, 2]}]}
    with pytest.raises(InputError, match="select one channel"):
        read_corpus(write_cuts(write_file, cut | {"channel": [0, 1], "recording": recording}))


def test_read_lhotse_rejects_url_sources(write_file):
    recording = RECORDING | {"sources": [SOURCE | {"type": "url"}]}
    with pytest.raises(InputError, match="no local file"):
        read_corpus(write_file("cuts.jsonl", json.dumps(CUT | {"recording": recording})))
