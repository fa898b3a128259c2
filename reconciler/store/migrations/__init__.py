"""Reads every earlier format as today's.

Old ledger lines and files are never rewritten. Each is upgraded when it is read, one format at a time, so a reader
changes nothing. The first writer then closes the newest segment, and the line that opens the next holds all live
records in the new format. That one rename is the migration. If it is interrupted, the workspace is still in its old
format, and the next writer starts over.

Every record keeps its key, so a job that is still running is found under its old name.
"""

import msgspec

from reconciler.config.settings import Settings
from reconciler.core.reason import Reason
from reconciler.store.migrations import format_1, format_2
from reconciler.store.migrations.format_2 import Stored


def upgrade_entry(entry: Stored, settings: Settings) -> Stored:
    """A line of the ledger. The settings supply what format 1 did not store."""
    return format_2.upgrade_entry(format_1.upgrade_entry(entry, settings) if entry["format"] == 1 else entry)


def upgrade_record(record: Stored, settings: Settings) -> Stored:
    """A finished record, from its own file."""
    return format_2.upgrade_record(format_1.upgrade_record(record, settings)[0] if record["format"] == 1 else record)


def upgrade_reason(sentence: str) -> Reason:
    """The reason in a collector result of an earlier release, which wrote only the sentence."""
    return msgspec.convert(format_2.reason_from(sentence), Reason)
