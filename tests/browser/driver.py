"""A dashboard server, and a Chromium tab with helpers for Streamlit's widgets. The benchmark uses them too."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from playwright.sync_api import expect, sync_playwright

# The headless shell comes first, since the full browser also renders a toolbar for every window.
CHROMIUM_NAMES = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
CHROMIUM_PATH = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TIMEOUT_MS = 120_000
POLL_INTERVAL_MS = 100


@contextmanager
def run_server(workspace_directory, log_path, command=("spkcore", "app", "--port"), address="127.0.0.1"):
    """Run `python -m COMMAND PORT` on a workspace, with its output in `log_path`. Yield its URL and its process.

    `address` is the loopback address that `command` listens on.
    """
    with socket.create_server(("127.0.0.1", 0)) as temporary_server:
        port = temporary_server.getsockname()[1]
    environment = os.environ | {"SPKCORE_HOME": str(workspace_directory), "STREAMLIT_SERVER_HEADLESS": "true"}
    with log_path.open("w") as log_file:
        arguments = [sys.executable, "-m", *command, str(port)]
        process = subprocess.Popen(arguments, env=environment, stdout=log_file, stderr=log_file)
    try:
        for _ in range(TIMEOUT_MS // POLL_INTERVAL_MS):
            assert process.poll() is None, log_path.read_text()
            with suppress(OSError), socket.create_connection((address, port)):
                break
            time.sleep(POLL_INTERVAL_MS / 1000)
        host = f"[{address}]" if ":" in address else address
        yield f"http://{host}:{port}", process
    finally:
        process.terminate()
        try:
            process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()


@contextmanager
def launch_chromium(*flags):
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=[*CHROMIUM_FLAGS, *flags])
        yield browser
        browser.close()


class BrowserTab:
    """One browser tab. Actions do not wait for their result: follow each with `expect`."""

    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.goto(url)

    def wait_until_idle(self):
        """Wait until the script has ended and its elements are rendered."""
        self.page.wait_for_timeout(400)
        idle_app = self.page.locator('[data-testid="stApp"][data-test-script-state="notRunning"]')
        idle_app.locator(".stElementContainer").first.wait_for(state="attached")
        expect(self.page.locator('[data-testid="stSkeleton"], [data-stale="true"]')).to_have_count(0)
        return self

    def reload(self):
        self.page.reload()
        return self.wait_until_idle()

    def go_back(self):
        self.page.go_back()
        return self.wait_until_idle()

    def get_selected_option(self, key):
        """Locate a selectbox's input, for `to_have_value`."""
        return self.get_by_key(key).get_by_role("combobox")

    def get_by_key(self, key):
        """Locate the element with this key, but not the hidden predecessor that Streamlit retains for a while."""
        return self.page.locator(f".st-key-{key}:not([data-retained])")

    def get_by_text(self, text):
        return self.page.get_by_text(text).locator("visible=true").first

    def get_metric(self, label):
        label_element = self.page.get_by_test_id("stMetricLabel").get_by_text(label, exact=True)
        return self.page.get_by_test_id("stMetric").filter(has=label_element).get_by_test_id("stMetricValue")

    def select_option(self, key, option):
        self.get_by_key(key).get_by_role("combobox").click()
        self.get_by_key(key).get_by_role("combobox").fill(option)
        self.page.get_by_role("option", name=option, exact=True).click()

    def press_slider_keys(self, key, *keyboard_keys):
        """Press keyboard keys, such as Home, End or ArrowRight, on a slider."""
        for keyboard_key in keyboard_keys:
            self.get_by_key(key).get_by_role("slider").press(keyboard_key)

    def click_control(self, name, role="button"):
        """Click the first button, or control of another role, whose name contains `name`."""
        self.page.get_by_role(role, name=name).first.click()

    def open_page(self, title):
        self.page.get_by_test_id("stTopNavLink").filter(has_text=title).locator("visible=true").first.click()
