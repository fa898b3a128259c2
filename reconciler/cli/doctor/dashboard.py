"""The dashboard's token, where a person has chosen it."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.engine.reconciler import Reconciler

_TOKEN_CHARS_MIN = 16


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    token = reconciler.context.environment.get("RECONCILE_WEB_TOKEN", "").strip()
    if len(token) >= _TOKEN_CHARS_MIN:
        yield Diagnosis("dashboard", "ok", "its token is RECONCILE_WEB_TOKEN")
    elif token:
        detail = "RECONCILE_WEB_TOKEN is short enough to guess, and agents can reach the dashboard"
        yield Diagnosis(
            "dashboard", "warning", detail, f"use {_TOKEN_CHARS_MIN} or more random characters, or unset it"
        )
