import json

import numpy as np
import pytest
import soundfile

from spkcore.corpus.read import read_corpus
from spkcore.utils.errors import InputError

MANIFEST = "path,speaker,sex,split\nb.wav,007,m,train\na.wav,7,f,eval\nc.wav,NA,,train\n"


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace("\n", "\r"),
        "Mine,,,\n" + MANIFEST,
        "My corpus\n" + MANIFEST,
        MANIFEST.encode("utf-16"),
        MANIFEST.replace(",", ";") + ";;;\n \n",
        MANIFEST.replace(",", "\t").replace("\n", "\t\n"),
        MANIFEST.replace(",", " , ").replace("007", '"007"'),
        MANIFEST.replace("path,speaker,sex", "File Name,Speaker_ID,Gender").replace("f,eval", "Female,TEST"),
    ],
)
def test_manifest_preserves_row_order_and_text(write_file, format_labels, tmp_path, text):
    corpus = read_corpus(write_file("m.csv", text))
    expected = ["b.wav 007 m train", "a.wav 7 f eval", "c.wav NA  train"]
    assert format_labels(corpus, "id", "speaker", "sex", "split") == expected
    assert corpus.labels["path"][0] == str(tmp_path / "b.wav")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,speaker\n", "no rows"),
        ("a,b,c,d\n" + MANIFEST, "line 2: this looks like the header"),
        (MANIFEST + ",x,m,train\n", "line 5: there is no path"),
        (MANIFEST + "a.wav,x,m,train\n", "repeats the id 'a.wav'"),
        (MANIFEST.replace("eval", "holdout"), "split 'holdout'"),
        ("path,start,end\na.wav,2,1\n", "not a valid time interval"),
        ("path,start,offset\na.wav,1,2\n", "both 'start' and 'offset'"),
        ("path,start_frame,end_frame\na.wav,1,2\n", "unit of 'start_frame' is unknown"),
    ],
)
def test_invalid_manifest_raises_input_error(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write_file("m.csv", text))


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("start,stop", "1,3"),
        ("offset,duration", "1,2"),
        ("onset,offset", "1,3"),
        ("tmin,tmax", "1,3"),
        ("t0,t1", "1,3"),
        ("Start time (s),End time (s)", "1,3"),
        ("begin_ms,duration_ms", "1000,2000"),
        ("start_sample,end_sample", "8000,24000"),
        ("duration,start,stop", "4.0,8000,24000"),
    ],
)
def test_time_columns_select_the_segment(write_file, format_labels, tmp_path, header, values):
    soundfile.write(tmp_path / "a.wav", np.zeros(32000), 8000)
    corpus = read_corpus(write_file("m.csv", f"wav,{header}\na.wav,{values}\n"))
    assert format_labels(corpus, "start", "end", "seconds") == ["1.0 3.0 2.0"]


def test_times_in_an_unnamed_unit_are_rejected(write_file):
    write_file("a.wav", np.zeros(32000))
    with pytest.raises(InputError, match="not seconds"):
        read_corpus(write_file("m.csv", "path,start,end\na.wav,0,1500\n"))


def test_channel_column_selects_a_side_of_stereo_files_only(write_file, format_labels):
    write_file("stereo.wav", np.zeros((1600, 2)))
    write_file("mono.wav", np.zeros(1600))
    corpus = read_corpus(write_file("m.csv", "path,channel\nstereo.wav,A\nstereo.wav,B\n"))
    assert format_labels(corpus, "side", "channel") == ["0 mic", "1 mic"]
    assert format_labels(read_corpus(write_file("m.csv", "path,channel\nmono.wav,2\n")), "side", "channel") == ["-1 2"]
    with pytest.raises(InputError, match="name that column side"):
        read_corpus(write_file("m.csv", "path,channel\nstereo.wav,1\n"))


def test_common_voice_quotes_do_not_join_rows(write_file, format_labels, tmp_path):
    clip_path = write_file("clips/0.mp3")
    rows = ['p0\t0.mp3\t"Opens\tmale_masculine', "p1\t1.mp3\tPlain\tfemale", 'p2\t2.mp3\tCloses"\t']
    write_file("validated.tsv", "\n".join(["client_id\tpath\tsentence\tgender", *rows]))
    corpus = read_corpus(tmp_path)
    assert format_labels(corpus, "speaker", "sex", "sentence") == ['p0 m "Opens', "p1 f Plain", 'p2  Closes"']
    assert corpus.labels["path"][0] == str(clip_path)


def test_nemo_manifest_gives_segments_and_further_labels(write_file, format_labels):
    records = [
        {"audio_filepath": "a.wav", "offset": 1, "duration": 4.0, "label": "p1", "lang": "de"},
        {"audio_filepath": "b.wav", "duration": 2, "label": 7},
    ]
    corpus = read_corpus(write_file("train.json", "\n".join(map(json.dumps, records))))
    assert format_labels(corpus, "speaker", "start", "end", "lang") == ["p1 1.0 5.0 de", "7 0.0 2.0 "]


def test_columns_with_internal_names_are_kept_under_other_names(write_file, format_labels):
    corpus = read_corpus(write_file("m.csv", "path,speaker,speed,source\na.wav,x,fast,tv\nb.wav,y,slow,tv\n"))
    assert format_labels(corpus, "speed_label", "source_label", "source") == ["fast tv a.wav", "slow tv b.wav"]


def test_recordings_that_the_manifest_omits_are_reported(write_file, tmp_path):
    for name in ("a.wav", "more/b.wav"):
        write_file(name)
    write_file("manifest.csv", "path,speaker\n./a.wav,x\n")
    [note] = read_corpus(tmp_path).notes
    assert "omits 1 of" in note
    assert "'more/b.wav'" in note


@pytest.mark.parametrize("path_template", ["../outside.wav", "{outside_path}", "link.wav"])
def test_confine_rejects_paths_outside_the_root(write_file, tmp_path, path_template):
    outside_path = write_file("outside.wav")
    allowed_root = write_file("upload/a.wav").parent
    (allowed_root / "link.wav").symlink_to(outside_path)
    listed_path = path_template.format(outside_path=outside_path)
    manifest_path = write_file("upload/m.csv", f"path\n{listed_path}\n")
    scp_path = write_file("upload/wav.scp", f"a {listed_path}\n")
    for path in (manifest_path, scp_path):
        try:
            resolved_path = read_corpus(path, confine=allowed_root).labels["path"][0]
        except InputError as error:
            assert "leads outside" in str(error)
        else:  # a Kaldi path may also be relative to a parent directory, and so resolve inside the root
            assert (tmp_path / resolved_path).resolve().is_relative_to(allowed_root)
