"""The dashboard's latency in Chromium. docs/speed.md has the results.

    python benchmarks/dashboard.py [PART ...] [--moves N] [--shots DIRECTORY]

A slider move is timed inside the browser, from the key press to the first frame that shows a new DET curve. The EER
and minDCF are sent with that curve. Every move goes to a value that the server has not cached.
"""

import argparse
import io
import shutil
import statistics
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from browser_timing import (
    DET_CURVE_SELECTOR,
    VIEWPORT,
    BenchmarkSession,
    BrowserTab,
    print_latency,
    start_session,
    wait_for_rerun,
    wait_for_selector,
)
from command_timings import enroll_people
from synthetic_data import generate_key, generate_vectors, write_columns

from spkcore.audio.synthetic import SAMPLE_RATE, SyntheticSpeaker, synthesize_speech
from spkcore.io.embeddings import write_vectors
from spkcore.io.trials import write_scores
from spkcore.scoring.registry import SCORERS
from spkcore.ui.common.controls import TRAIT_LABELS
from spkcore.ui.common.sources import list_built_in_sources

SLIDER_TARGET_SECONDS = 0.35
SCALES = (1, 10)
INTERVALS_SELECTOR = ".st-key-intervals .main-svg"
PAGE_READY_SELECTORS = {
    "verify": ".st-key-decision h2",
    "train": "[data-testid=stFormSubmitButton]",
    "corpora": "[data-testid=stFormSubmitButton]",
}
OTHER_SLIDERS = [  # URL parameters, and the sliders that they display
    ({"scorer": "Moment PLDA"}, ["shrinkage", "plda_shrinkage", "balance"]),
    ({"projection": "NAP", "score_norm": "Adaptive S-norm"}, ["nuisance", "cohort_top"]),
    ({"scorer": "HT-PLDA", "eigenvoices": 80}, ["eigenvoices"]),
    ({"projection": "Fishervoice"}, ["neighbors", "shrinkage"]),
    ({"corpus": "Synthetic"}, list(TRAIT_LABELS)),
]


def benchmark_pages(session: BenchmarkSession) -> None:
    job = "First result, the moment the server is up"
    session.time_action(job, session.open_tab, DET_CURVE_SELECTOR).page.close()
    job = "First result, in another browser profile"
    new_profile = session._replace(context=session.browser.new_context(viewport=VIEWPORT))
    explore_tab = new_profile.time_action(job, new_profile.open_tab, DET_CURVE_SELECTOR)

    def follow_link() -> BrowserTab:
        explore_tab.open_page("Compare")
        return explore_tab

    open_compare = partial(session.open_tab, "compare")
    session.time_action("First load of Compare, in a new tab", open_compare, INTERVALS_SELECTOR, 2).page.close()
    session.time_action("First load of Compare, by its link", follow_link, INTERVALS_SELECTOR, 2).page.close()
    for page, selector in PAGE_READY_SELECTORS.items():
        session.time_action(f"First load of {page.title()}", partial(session.open_tab, page), selector).page.close()


def benchmark_main_sliders(session: BenchmarkSession) -> None:
    """Time n, the dimension and alpha with every scorer, on every vector set of every built-in corpus."""
    scorers = [scorer.name for scorer in SCORERS.values()]
    for source in list_built_in_sources():
        for vector_set_name, vector_set in source.load_vector_sets().items():
            # The dimension moves down from one that the corpus allows, so that each step changes the curve.
            dimension = min(100, vector_set.select_split("train").labels["speaker"].nunique() - 2)
            query = {"corpus": source.id, "vectors": vector_set_name, "dimension": dimension, "n": 0, "alpha": 0}
            tab = session.open_tab(scorer=scorers[0], **query).wait_until_idle()
            for projection, sliders in {"WLDA": ["n", "dimension"], "Fishervoice": ["alpha"]}.items():
                _select_option(tab, "projection", projection)
                for scorer in scorers if projection == "WLDA" else reversed(scorers):
                    _select_option(tab, "scorer", scorer)
                    for slider in sliders:
                        job = f"Slider {slider}, {scorer}, on {source.name} ({vector_set_name})"
                        keyboard_key = "ArrowLeft" if slider == "dimension" else "ArrowRight"
                        session.time_slider(job, tab, slider, SLIDER_TARGET_SECONDS, keyboard_key)
            tab.page.close()


def _select_option(tab: BrowserTab, key: str, option: str) -> None:
    if tab.get_selected_option(key).input_value() != option:
        tab.select_option(key, option)
        wait_for_rerun(tab)


def benchmark_other_sliders(session: BenchmarkSession) -> None:
    """Time each of the other sliders, on the initial corpus if it has them."""
    for query, sliders in OTHER_SLIDERS:
        tab = session.open_tab(**query).wait_until_idle()
        tab.get_by_text("Traits" if "corpus" in query else "Regularisation").click()
        for slider in sliders:
            session.time_slider(
                f"Slider {slider}, {', '.join(map(str, query.values()))}", tab, slider, SLIDER_TARGET_SECONDS
            )
        tab.page.close()


def benchmark_sweeps(session: BenchmarkSession) -> None:
    """Time from the click on the tab to the first plot and to the complete one. Each sweep has its own dimensions."""
    n_values = ",".join(map(str, range(11)))
    heat_map_query = {"against": "dimension", "dimension-values": "21,41,61,81,101"}
    for name, query in {"A sweep of 11 values": {}, "An 11 by 5 heat map": heat_map_query}.items():
        tab = session.open_tab("compare", system="wlda,dimension=110", **{"n-values": n_values}, **query)
        tab.wait_until_idle()
        start_time = time.perf_counter()
        tab.click_control("Sweeps", "tab")
        for stage, key, target_seconds in (("first plot", "-sweep-", 2), ("complete", "-sweep-plot", None)):
            wait_for_selector(tab, f"[class*='{key}'] .main-svg :is(.point, .hm)")
            print_latency(f"{name}: {stage}", time.perf_counter() - start_time, target_seconds)
        session.save_screenshot(tab, name)
        tab.page.close()


def _time_decision(tab: BrowserTab, upload_keys: Sequence[str], rng: np.random.Generator) -> float:
    """Return the seconds from selecting a new 10 s file for each of `upload_keys` to the decision."""
    uploads = {}
    for key in upload_keys:
        buffer = io.BytesIO()
        samples = synthesize_speech(SyntheticSpeaker.sample_speaker(rng, "f"), 10, rng)
        soundfile.write(buffer, samples, SAMPLE_RATE, format="WAV")
        uploads[key] = {"name": "audio.wav", "mimeType": "audio/wav", "buffer": buffer.getvalue()}
    tab.wait_until_idle()
    start_time = time.perf_counter()
    for key, upload in uploads.items():
        tab.get_by_key(f"{key}-upload").locator("input").set_input_files(upload)
    wait_for_selector(tab, "[data-testid=stMain] [data-testid=stExpander]")  # It holds the decision's figures.
    seconds = time.perf_counter() - start_time
    tab.page.close()
    return seconds


def benchmark_decisions(session: BenchmarkSession) -> None:
    rng = np.random.default_rng(0)
    durations = [_time_decision(session.open_tab("verify"), ["enrolment", "test"], rng) for _ in range(3)]
    print_latency("Two 10 s uploads decided", statistics.median(durations), 0.8)
    for scale in SCALES:
        shutil.rmtree(session.workspace_directory / "people", ignore_errors=True)
        enroll_people(session.workspace_directory, 1000 * scale)
        seconds = _time_decision(session.open_tab("verify", task="Identify"), ["test"], rng)
        print_latency(f"A 10 s upload identified among {1000 * scale:,} people", seconds, 1)


def _upload_files(tab: BrowserTab, paths_by_key: dict[str, Sequence[Path]]) -> BrowserTab:
    for key, paths in paths_by_key.items():
        tab.get_by_key(key).locator("input[type=file]").set_input_files(paths)
    return tab


def _add_trial_list(tab: BrowserTab) -> BrowserTab:
    tab.get_by_key("add-trial-list").get_by_role("button").click()
    return tab


def benchmark_studies(session: BenchmarkSession) -> None:
    """Time two score files from their upload, and a trial list from the click that adds it."""
    train, test, key, *score_paths = (
        session.workspace_directory / name for name in ("train.npz", "test.npz", "key", "a", "b")
    )
    rng = np.random.default_rng(0)
    for scale in SCALES:
        vector_set = generate_vectors(5000 * scale, 250 * scale, 192)
        is_test = vector_set.labels["speaker"].str.endswith(("0", "1", "2", "3")).to_numpy()
        write_vectors(train, vector_set.select_rows(~is_test))
        write_vectors(test, vector_set.select_rows(is_test))
        trials = generate_key(vector_set.labels[is_test], 100_000 * scale)
        write_columns(key, trials["target"].astype(int), trials["enrol"], trials["test"])
        for path in score_paths:
            write_scores(path, trials, rng.normal(4.0 * trials["target"]))
        size = f"{len(trials):,} trials"

        tab = session.open_tab("compare", table="Score files").wait_until_idle()
        upload_scores = partial(_upload_files, tab, {"system-scores": score_paths, "score-key": [key]})
        session.time_action(f"Two score files of {size}", upload_scores, INTERVALS_SELECTOR).page.close()

        tab = session.open_tab(n=4).wait_until_idle()
        tab.click_control("Trial list")
        _upload_files(tab, {"training-set-files": [train], "test-set-files": [test], "key-file": [key]})
        tab.page.get_by_test_id("stFileChip").nth(2).wait_for()
        tab.page.wait_for_function("!document.querySelector('[data-testid=stFileChipIconSpinner]')")
        tab.wait_until_idle().page.locator(DET_CURVE_SELECTOR).evaluate_all(
            "lines => lines.forEach(line => line.remove())"
        )
        session.time_action(f"A list of {size}, to its first curve", partial(_add_trial_list, tab), DET_CURVE_SELECTOR)
        session.time_slider("Slider n, PLDA, on that list", tab, "n")
        tab.page.close()


def benchmark_large_corpus(session: BenchmarkSession) -> None:
    """Add a million vectors of 256 dimensions from 6,000 speakers by their path, then explore and compare them."""
    vectors_path = session.workspace_directory / "large.npy"
    write_vectors(vectors_path, generate_vectors(10**6, 6000, 256))
    corpora_tab = session.open_tab("corpora").wait_until_idle()
    corpora_tab.click_control("On this machine", "tab")
    corpora_tab.get_by_key("path").get_by_role("textbox").fill(str(vectors_path))

    def add_corpus() -> BrowserTab:
        corpora_tab.click_control("Add corpus")
        return corpora_tab

    session.time_action("A million vectors added", add_corpus, "[data-testid=stMetric]").page.close()
    sample_query = {"corpus": f"{vectors_path.name} (vectors)"}
    for name, query in {"their sample": sample_query, "all of them": sample_query | {"sample": "false"}}.items():
        tab = session.time_action(f"First result on {name}", partial(session.open_tab, **query), DET_CURVE_SELECTOR)
        session.time_slider(f"Slider n, PLDA, on {name}", tab, "n")
        tab.page.close()
    tab = session.open_tab(projection="Fishervoice", **sample_query).wait_until_idle()
    session.time_slider("Slider alpha, PLDA, on their sample", tab, "alpha")
    tab.page.close()
    open_compare = partial(session.open_tab, "compare", **sample_query)
    session.time_action("Compare on their sample", open_compare, INTERVALS_SELECTOR).page.close()
    process_status = Path(f"/proc/{session.server.pid}/status").read_text()
    peak_kibibytes = int(process_status.partition("VmHWM:")[2].split()[0])
    print(f"The server's peak memory: {peak_kibibytes * 1024 / 1e9:.1f} GB")


DEFAULT_PARTS = {
    "pages": benchmark_pages,
    "sliders": benchmark_main_sliders,
    "other-sliders": benchmark_other_sliders,
    "sweeps": benchmark_sweeps,
    "decisions": benchmark_decisions,
}
OPTIONAL_PARTS = {"studies": benchmark_studies, "large": benchmark_large_corpus}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = DEFAULT_PARTS | OPTIONAL_PARTS
    help_text = f"by default {', '.join(DEFAULT_PARTS)}; on request {', '.join(OPTIONAL_PARTS)}"
    parser.add_argument("parts", nargs="*", metavar="PART", help=help_text)
    parser.add_argument("--moves", type=int, default=1, choices=range(1, 6), help="moves for each median")
    parser.add_argument("--shots", type=Path, help="a directory for a screenshot of each first result")
    options = parser.parse_args()
    if unknown_parts := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown_parts)!r}: choose from {', '.join(parts)}")
    with start_session(options.moves, options.shots) as session:
        for name in options.parts or DEFAULT_PARTS:
            parts[name](session)


if __name__ == "__main__":
    main()
