"""What `doctor` checks. Each module has `check(reconciler) -> Iterable[Diagnosis]`, and changes nothing."""

from typing import Literal

from msgspec import Struct


class Diagnosis(Struct, frozen=True):
    name: str
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str = ""
