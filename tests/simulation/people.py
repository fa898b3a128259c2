"""A person who steps in, and their own account of what they have said and been promised."""

from collections import defaultdict
from functools import partial

from reconciler.config.compiled import TaskFile, digest
from reconciler.config.values import replace
from reconciler.people.controllers.decisions import Decide
from reconciler.people.controllers.fingerprints import fingerprint_of
from reconciler.people.controllers.input_requests import awaiting_input
from reconciler.people.controllers.stepping_in.editing import Edit, Rewrite
from reconciler.people.controllers.stepping_in.questions import AnswerQuestion
from reconciler.people.controllers.stepping_in.reverts import RevertTask
from reconciler.people.controllers.stepping_in.revision import Revise
from reconciler.people.controllers.stepping_in.takeover import Resolve, Submit, Take
from reconciler.people.controllers.stepping_in.widening import Widen, with_wider_scope
from reconciler.tasks.controllers.lookup import find_view, task_view
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.task import Task
from tests.simulation.desires import TEAMS

_LIKELY = {
    **dict.fromkeys(("awaiting_approval", "awaiting_merge"), (Revise, Take, Submit, Decide)),
    **dict.fromkeys(("blocked", "failed", "cancelled"), (Retry, Take, Resolve)),
    **dict.fromkeys(("taken", "awaiting_input"), (Retry, Take, Resolve)),
    "escalated": (Widen,),
    **dict.fromkeys(("queued", "starting", "running", "checking", "in_line", "verifying", "reviewing"), (Edit,)),
    "done": (RevertTask, Retry),
}


class Person:
    def __init__(self, history):
        self._history, self._chance, self._repository = history, history.chance, history.machine.repository
        self._said = defaultdict(list)
        """By task, the digests of what they have told its agent."""
        self._decided = set()
        """The fingerprints under which a decision of theirs was taken."""
        self._seen = []
        """Pages that they still have open. Most are out of date."""

    def step_in(self):
        """At a task that has stopped, at any task, or from an old page. Many of these must be refused."""
        chance, world = self._chance, self._history.world()
        tasks = [task for name in self._history.known if (task := find_view(world, name))]
        stopped = [task for task in tasks if task.state in _LIKELY and task.spec.scope]
        if choices := chance.choice((stopped, stopped, stopped, tasks, self._seen)):
            self._seen.append(task := chance.choice(choices))
            moves = self._moves(task)
            weights = [6 if isinstance(move, _LIKELY.get(task.state, ())) else 1 for move in moves]
            self._decide(task, chance.choices(moves, weights)[0])

    def _moves(self, task):
        name = task.id
        return (
            Revise(name, self._words()),
            Widen(name, ("ops/**",)),
            Take(name),
            Submit(name),
            Resolve(name, None),
            RevertTask(name),
            Retry(name, checks_only=True),
            Retry(name, self._words(), team=self._chance.choice(TEAMS)),
            Decide(name, False, self._words()),
            Edit(name, self._rewrite(task), self._chance.choice((None, 1)), self._chance.choice(("", self._words()))),
        )

    def _rewrite(self, task):
        """Only a dispatched task with an agent has a file."""
        if task.run or not task.spec.prompt_digest or self._chance.random() < 0.5:
            return None
        text = self._words()
        spec = replace(task.spec, prompt_digest=digest(text), verify=self._chance.choice((None, (("test",),))))
        return Rewrite(file=TaskFile(id=task.id, spec=spec, text=text, team=task.assigned_team))

    def _words(self):
        return f"Point {self._chance.random()}."

    def attend(self):
        """Answer questions, and hand in what they have taken. Returns whether there was any such task."""
        world = self._history.world()
        waiting = [*awaiting_input(world), *map(partial(task_view, world), world.records.of(Task, "taken"))]
        for task in waiting:
            if not self._history.machine.goes_wrong(0.6):
                answer = AnswerQuestion(task.id, self._words())
                self._decide(task, Submit(task.id) if task.state == "taken" else answer)
        return bool(waiting)

    def _decide(self, task, request):
        world = self._history.world()
        current = (now := find_view(world, task.id)) and fingerprint_of(world, now)
        widens = isinstance(request, AnswerQuestion | Revise) and self._chance.random() < 0.2
        before, shown = len(self._history.ledger), fingerprint_of(world, task)
        self._history.submit(with_wider_scope(request, task.id, ["docs/**"] if widens else []), shown)
        if len(self._history.ledger) == before:
            return
        assert shown == current, f"a stale {request} was taken"
        if not task.final:  # What has ended may be dismissed, and then still be retried.
            assert shown not in self._decided, f"{request} decided something for the second time"
        if not isinstance(request, Edit):  # An edit leaves a question open.
            self._decided.add(shown)
        if words := getattr(request, "note", "") or getattr(request, "text", ""):
            self._said[task.id].append(digest(words))

    def note(self, request, before):
        """Tell the repository what a request that was taken means for it. `before` is the task as it was."""
        repository, name = self._repository, before.id
        has_waited = before.change and before.change.state in ("awaiting_approval", "blocked")
        is_for_agent = isinstance(request, Edit) and (request.note or request.rewrite)
        if isinstance(request, Submit):
            repository.edit_by_hand(name)
        elif has_waited and (
            isinstance(request, Revise) or is_for_agent or (isinstance(request, Decide) and not request.approved)
        ):
            repository.send_back(before)

    def check_delivery(self, task):
        """Work leaves only if the attempt that made it had been told all that an edit has said."""
        unread = [
            note for note in task.notes if note.kind in ("note", "rewrite") and note.after_attempt >= task.attempt
        ]
        is_agents = not (task.round.handover or task.resolution or task.pull_request)
        assert not (unread and is_agents and task.commit), f"{task.id} is done, and its agent never heard of its edit"

    def check_start(self, task):
        told = {note.text_digest for note in task.notes}
        assert told >= set(self._said[task.id]), f"{task.id} started without something that it was told"
        assert not task.reverts, f"an agent started on the revert {task.id}"
        assert not task.round.handover, f"an agent started on {task.id}, which was to have none"
