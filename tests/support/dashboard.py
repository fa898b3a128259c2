"""A served dashboard, and a browser that stays off the network."""

import contextlib
import os
import shutil

import pytest

_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def serve(ws, **variables):
    """The link that `reconcile serve` prints."""
    process = ws.spawn("serve", "--port", 0, env=os.environ | variables)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line.split()[-1]


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)
