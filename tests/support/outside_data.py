"""Other projects' answers. They are kept beside the checkout, and a test that needs them skips without."""

import json
import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("TEST_SHARED_DIR") or CHECKOUT.parent / "shared")


def shared(relative):
    if not (SHARED / relative).exists():
        pytest.skip(f"{relative} is not beside the checkout")
    return SHARED / relative


def shared_rows(relative):
    return [json.loads(line) for line in shared(relative).read_text(encoding="utf-8").splitlines()]
