"""No command replaces an input or a file of another kind, and every command can be repeated."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from spkcore.cli import COMMANDS
from spkcore.cli.options import OUTPUT
from spkcore.config import BackendConfig
from spkcore.corpus.synthetic import synthetic_vectors
from spkcore.io.embeddings import VECTOR_SUFFIXES, write_vectors
from spkcore.storage.archive import save_record
from spkcore.system.recipes import load_recipe
from spkcore.system.training import train

COMPARE = "compare v.npz --system lda,dimension=5,scorer=cosine --no-intervals"
SCORE = "score key --vectors v.npz --model m.spk"


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    vector_set = synthetic_vectors()
    speakers = vector_set.labels.groupby("split")["speaker"].unique().map(lambda names: names[:12]).explode()
    vector_set = vector_set.select_rows(vector_set.labels["speaker"].isin(speakers))
    vector_set = replace(vector_set, vectors=vector_set.vectors[:, :8].copy())
    for name in ("v.npz", "v.csv", "v.spk", "v.scp"):
        write_vectors(directory / name, vector_set)
    recipe = load_recipe("wlda-paper").replace_backend("", BackendConfig(dimension=5))
    save_record(directory / "m.spk", train(vector_set, recipe).system)
    ids = vector_set.labels["id"]
    files = {
        "key": f"{ids[0]} {ids[1]} target\n{ids[0]} {ids[40]} nontarget\n",
        "numeric-key": "1001 1002 1\n1001 2001 0\n",
        "manifest.csv": "path,speaker,condition,accuracy\na.wav,anna,clean,9\n",
        "x.ark.tsv": "id\tspeaker\na\tanna\n",
        "y.scp.ark": "notes\n",
        "wav.scp": "a a.wav\n",
        "paper.tex": "\\section{Results}\n\\begin{table}\n\\end{table}\n",
        "index.html": "<!doctype html><title>Home</title>",
        "exp/plda": "<Plda> [ 0 ]",
        "exp/key.csv": "notes\n",
    }
    (directory / "exp").mkdir()
    for name, text in files.items():
        (directory / name).write_text(text)
    np.savez(directory / "other.npz", weights=np.ones(3))
    return directory


@pytest.fixture(autouse=True)
def working_directory(template_directory, tmp_path, monkeypatch):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    index_path = Path("v.scp")
    index_path.write_text(index_path.read_text().replace(str(template_directory), str(tmp_path)))
    Path("link.npz").symlink_to("v.npz")
    os.link("v.npz", "hard-link.npz")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{SCORE} -o key", "is an input"),
        ("compare v.csv --csv v.csv", "is an input"),
        ("train v.spk -o v.spk", "is an input"),
        ("adapt v.npz --model m.spk -o m.spk", "is an input"),
        ("embed manifest.csv -o manifest.csv", "is an input"),
        ("convert v.npz -o link.npz", "is an input"),
        ("convert v.npz -o hard-link.npz", "is an input"),
        ("convert v.scp -o v.scp.ark", "is an input"),
        ("convert v.npz -o m.spk", "is not a file of vectors"),
        ("convert v.npz -o manifest.csv", "is not a table of vectors"),
        ("convert v.npz -o other.npz", "is not a file of vectors"),
        ("convert v.npz -o wav.scp", "is not an index"),
        ("convert v.npz -o x.ark", "x.ark.tsv: it exists"),
        ("convert v.npz -o y.scp", "y.scp.ark: it exists"),
        ("train v.npz -o v.spk", "is not a model"),
        ("kaldi m.spk -o exp", "spkcore did not write it"),
        (f"{SCORE} -o numeric-key", "is not a file of scores"),
        (f"{COMPARE} --csv v.csv", "is not a table of results"),
        (f"{COMPARE} --csv manifest.csv", "is not a table of results"),
        (f"{COMPARE} --latex paper.tex", "LaTeX tables alone"),
        (f"{COMPARE} --report index.html", "is not a report"),
        (f"{COMPARE} --csv out --latex ./out", "two outputs"),
    ],
)
def test_command_refuses_destructive_output(cli, command, cause):
    files = read_all_files()
    exit_status, _, errors = cli(*command.split())
    assert exit_status == 2
    assert cause in errors
    assert read_all_files() == files


@pytest.mark.parametrize(
    "command",
    [
        *(f"convert v.npz -o out{suffix}" for suffix in VECTOR_SUFFIXES),
        "train v.npz --system lda,dimension=5 -o out.spk",
        "kaldi m.spk -o out",
        f"{SCORE} -o out",
        f"{SCORE} -o out.tsv",
        f"{COMPARE} --csv out.csv --latex out.tex --report out.html --save-scores out",
        f"{COMPARE} --sweep dimension=4,5 --csv out.csv --latex out.tex",
        "compare --task identification --csv out.csv --latex out.tex --report out.html",
    ],
)
def test_command_can_be_repeated(cli, command):
    for _ in range(2):
        exit_status, _, errors = cli(*command.split())
        assert exit_status == 0, errors


def test_output_is_not_read_as_labels_on_second_run(cli):
    Path("v.scp.tsv").unlink()
    Path("v.csv").unlink()
    assert [cli("convert", "v.scp", "-o", "v.tsv")[0] for _ in range(2)] == [0, 0]


def test_kaldi_export_replaces_only_unmodified_export(cli):
    assert cli("train", "v.npz", "--system", "lda,dimension=4", "-o", "other.spk")[0] == 0
    assert [cli("kaldi", model, "-o", "out")[0] for model in ("m.spk", "other.spk")] == [0, 0]
    Path("out/plda").write_text("retrained by Kaldi")
    assert cli("kaldi", "m.spk", "-o", "out")[0] == 2


def test_standard_output_receives_only_scores():
    Path("all-scores").write_text("earlier\n")
    with Path("all-scores").open("a") as file:
        arguments = [sys.executable, "-m", "spkcore", *SCORE.split(), "-o", "/dev/stdout"]
        subprocess.run(arguments, stdout=file, check=True)
    assert [len(line.split()) for line in Path("all-scores").read_text().splitlines()] == [1, 3, 3]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_written_path_is_marked_as_output(name):
    for annotation in COMMANDS[name].__annotations__.values():
        metadata = getattr(annotation, "__metadata__", ())
        if metadata and "Path" in str(annotation.__origin__):
            help_text = metadata[0].help or ""
            assert OUTPUT in metadata or not (help_text.startswith("Write") or "to write" in help_text), help_text
