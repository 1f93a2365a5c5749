"""The manual's Python examples run as written, and its relative links resolve."""

import re
import shutil
from pathlib import Path

import pytest

from spkcore.corpus.demo import write_demo
from spkcore.corpus.synthetic import synthetic_vectors
from spkcore.io.embeddings import write_vectors
from spkcore.projection.registry import PROJECTIONS

PROJECT_DIRECTORY = Path(__file__).parents[1]
PAGES = [
    PROJECT_DIRECTORY / "README.md",
    PROJECT_DIRECTORY / "CHANGELOG.md",
    PROJECT_DIRECTORY / "data" / "README.md",
    *sorted((PROJECT_DIRECTORY / "docs").glob("*.md")),
]
PYTHON_BLOCK_PATTERN = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
CODE_BLOCK_PATTERN = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")


def read_page(page):
    return page.read_text(encoding="utf-8")


def get_page_id(page):
    return page.relative_to(PROJECT_DIRECTORY).as_posix()


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of a page."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK_PATTERN.sub("", read_page(page)), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    """A directory with the files that the examples name."""
    directory = tmp_path_factory.mktemp("manual")
    write_demo(directory / "my-corpus", speakers=4, recordings=3)
    recording_paths = sorted((directory / "my-corpus").rglob("*.wav"))
    for name, index in {"enrol.wav": 0, "test.wav": 1, "other.wav": -1}.items():
        shutil.copy(recording_paths[index], directory / name)
    vector_set = synthetic_vectors()
    write_vectors(directory / "xvector.scp", vector_set)
    vector_set.labels[["id", "speaker"]].to_csv(directory / "utt2spk", sep=" ", header=False, index=False)
    return directory


@pytest.fixture
def restored_projections():
    """The projection registry, from which the examples' registrations are removed afterwards."""
    builtin_keys = set(PROJECTIONS)
    yield PROJECTIONS
    for key in set(PROJECTIONS) - builtin_keys:
        del PROJECTIONS[key]


@pytest.mark.usefixtures("restored_projections")
@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in read_page(page)], ids=get_page_id)
def test_python_examples_run(page, example_directory, monkeypatch):
    """The blocks of one page run in order in one namespace, which starts empty."""
    monkeypatch.chdir(example_directory)
    text = read_page(page)
    blocks = list(PYTHON_BLOCK_PATTERN.finditer(text))
    assert len(blocks) == text.count("```python")
    namespace = {"__name__": "manual_example"}
    for block in blocks:
        line_padding = "\n" * text.count("\n", 0, block.start(1))  # A traceback then shows the page's line numbers.
        exec(compile(line_padding + block[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_relative_links_resolve(page):
    for relative_path, anchor in RELATIVE_LINK_PATTERN.findall(CODE_BLOCK_PATTERN.sub("", read_page(page))):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target)
