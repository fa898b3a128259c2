"""The rows of the task machine that take a change from its clone to the branch."""

from reconciler.machines.table import Rows

LANDING: Rows = {
    "checking": {"end": "ledgered", "shelve": "shelving"},
    "shelving": {"end": "ledgered"},
}
