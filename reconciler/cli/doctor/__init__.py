"""What `doctor` checks. Each check gives diagnoses, and changes nothing."""

from typing import Literal

from msgspec import Struct


class Diagnosis(Struct, frozen=True):
    name: str
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str = ""
