"""Timing of a dashboard server in Chromium."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

sys.path.append(str(Path(__file__).parents[1] / "tests" / "browser"))
from driver import BrowserTab, launch_chromium, run_server

DET_CURVE_SELECTOR = ".st-key-det .scatterlayer .js-line"
VIEWPORT = {"width": 1280, "height": 900}
# A new curve has another path, or else a legend with other settings. The promise resolves once it is painted.
# Streamlit hides a chart until it knows its width, which does not count.
LATENCY_SCRIPT = """curveSelector => {
    const getCurve = () => document.querySelector(curveSelector);
    const getLegend = () => document.querySelector(".st-key-det .legendtext");
    const getState = () => getCurve()?.getAttribute("d") + getLegend()?.textContent;
    const previousState = getState();
    window.latencySeconds = new Promise(resolve => addEventListener("keydown", ({timeStamp}) => {
        setTimeout(() => resolve(NaN), 30000);
        const observer = new MutationObserver(() => {
            if (getState() === previousState || !getCurve()?.checkVisibility({visibilityProperty: true})) return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - timeStamp) / 1000)));
        });
        const options = {subtree: true, childList: true, attributeFilter: ["style"]};
        observer.observe(document.querySelector(".st-key-det-panel"), options);
    }, {once: true, capture: true}));
}"""

RERUN_END_SCRIPT = """async () => {
    const busySelector = "[data-testid=stApp]:not([data-test-script-state=notRunning]), [data-stale=true]";
    do {
        await new Promise(resolve => setTimeout(() => requestIdleCallback(resolve), 50));
    } while (document.querySelector(busySelector));
}"""


def print_latency(job: str, seconds: float, target_seconds: float | None = None) -> None:
    line = f"{job:<72}{seconds:6.2f} s"
    if target_seconds:
        line += f"   target {target_seconds:g} s   {'met' if seconds <= target_seconds else 'MISSED'}"
    print(line, flush=True)


def wait_for_selector(tab: BrowserTab, selector: str) -> None:
    """Wait until a CSS selector matches. A locator's own wait polls at intervals of up to 0.5 s."""
    tab.page.wait_for_function("selector => !!document.querySelector(selector)", arg=selector, polling=20)


def wait_for_rerun(tab: BrowserTab) -> None:
    """Wait until the rerun after a widget change is rendered. `wait_until_idle` would add up to a second to each."""
    tab.page.evaluate(RERUN_END_SCRIPT)


def time_slider_move(tab: BrowserTab, slider: str, keyboard_key: str) -> float:
    """Return the seconds from one step of `slider` to the new DET curve, or NaN if the curve does not change."""
    tab.page.evaluate(LATENCY_SCRIPT, DET_CURVE_SELECTOR)
    tab.press_slider_keys(slider, keyboard_key)
    seconds = tab.page.evaluate("window.latencySeconds")
    wait_for_rerun(tab)
    return seconds


class BenchmarkSession(NamedTuple):
    """A running server, a browser profile, and the benchmark's options."""

    browser: Any
    context: Any
    url: str
    server: subprocess.Popen
    workspace_directory: Path
    move_count: int
    screenshot_directory: Path | None

    def open_tab(self, page: str = "", **query: object) -> BrowserTab:
        return BrowserTab(self.context, f"{self.url}/{page}?{urlencode(query, doseq=True)}")

    def time_action(
        self, job: str, action: Callable[[], BrowserTab], ready_selector: str, target_seconds: float | None = None
    ) -> BrowserTab:
        """Print the time from the start of `action` until the CSS selector `ready_selector` matches."""
        start_time = time.perf_counter()
        tab = action()
        wait_for_selector(tab, ready_selector)
        print_latency(job, time.perf_counter() - start_time, target_seconds)
        self.save_screenshot(tab, job)
        return tab

    def save_screenshot(self, tab: BrowserTab, job: str) -> None:
        """Wait until the tab is idle, and save a screenshot if there is a `screenshot_directory`."""
        tab.wait_until_idle()
        if self.screenshot_directory:
            tab.page.screenshot(path=self.screenshot_directory / f"{job}.png")

    def time_slider(
        self,
        job: str,
        tab: BrowserTab,
        slider: str,
        target_seconds: float | None = None,
        keyboard_key: str = "ArrowRight",
    ) -> None:
        """Print the median time of `move_count` moves of `slider`, in a tab that is idle."""
        seconds = statistics.median(time_slider_move(tab, slider, keyboard_key) for _ in range(self.move_count))
        print_latency(job, seconds, target_seconds)


@contextmanager
def start_session(move_count: int, screenshot_directory: Path | None) -> Iterator[BenchmarkSession]:
    """Start Chromium, and then a server with an empty workspace."""
    with (
        tempfile.TemporaryDirectory() as workspace,
        launch_chromium() as browser,
        run_server(workspace, Path(workspace, "log")) as (url, server),
    ):
        context = browser.new_context(viewport=VIEWPORT)
        yield BenchmarkSession(browser, context, url, server, Path(workspace), move_count, screenshot_directory)
