"""Draws the state machines into the end of docs/architecture.md. Usage: python -m tests.docs.diagrams"""

from reconciler.model.change_machine import LANDING
from reconciler.model.pipeline_machines import GATE, RUN, STEP
from reconciler.model.task_machine import TASK
from tests.support.outside_data import CHECKOUT

PAGE = CHECKOUT / "docs/architecture.md"
_MARK = "<!-- diagrams -->\n"
_EVERYWHERE = ("again", "end", "shelve")


def _diagram(title, rows, note="", left_out=()):
    moves = [
        f"    {state} --> {target}: {trigger}\n"
        for state, row in rows.items()
        for trigger, target in row.items()
        if trigger not in left_out or state == "shelving"
    ]
    opening = f"\n### {title}\n\n" + (f"{note}\n\n" if note else "")
    return f"{opening}```mermaid\nstateDiagram-v2\n    [*] --> {next(iter(rows))}\n{''.join(moves)}```\n"


def current_page():
    changing = {state: row for state, row in LANDING.items() if state != "shelving"}
    working = {state: row for state, row in TASK.rows.items() if state not in changing}
    ending = "Not drawn: a task ends by going to `shelving` if it has a clone, and else to `ledgered`."
    leaving = (
        "Not drawn: ending, going back to `queued` for another attempt, `stopping`, and running a killed job again."
    )
    return "".join(
        [
            PAGE.read_text().partition(_MARK)[0] + _MARK,
            _diagram("A run", RUN.rows),
            _diagram("A step", STEP.rows),
            _diagram("A gate", GATE.rows),
            _diagram("A task: attempts and closeout", working, ending, _EVERYWHERE),
            _diagram("A task: its change", changing, leaving, (*_EVERYWHERE, "requeue", "stop")),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(current_page())
