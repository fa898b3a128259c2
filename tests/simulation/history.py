"""One seeded history: the real planner against the model, first with faults, then without."""

import random
from collections import Counter

from reconciler.config.catalog import Spec
from reconciler.config.findings import Diagnostic
from reconciler.config.repositories import about
from reconciler.config.values import replace
from reconciler.core.effects import Archived, IdInUse
from reconciler.core.world import World
from reconciler.engine.planner import owed_effects, plan
from reconciler.errors import Refused
from reconciler.people.controllers.decisions import Decide, Pause
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.input_requests import awaiting_approval
from reconciler.people.controllers.request import Actor, Role
from reconciler.people.controllers.stepping_in.reverts import RevertTask
from reconciler.pipelines.model.run import Run
from reconciler.store.entries import decode_entry, encode_entry
from reconciler.store.kinds import KINDS
from reconciler.store.store import MemoryStore, entry_for
from reconciler.tasks.controllers.lookup import find_view
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import TaskView
from tests.simulation import promises
from tests.simulation.desires import TEAMS, edited_spec, random_command, random_spec
from tests.simulation.model_machine import ModelMachine
from tests.simulation.people import Person

_CALM_PASSES_MAX = 1500
_TYPO = Diagnostic("reconciler.yaml", 1, None, "schema", "error", "unknown key")


class History:
    def __init__(self, seed, on_action=None):
        self.chance = random.Random(seed)
        self.spec = random_spec(self.chance)
        self.machine = ModelMachine(self.chance, lambda task: promises.check_start(self, task))
        self.person = Person(self)
        self.store = MemoryStore()
        self.ledger = []
        self.known = []
        """The ids that a person has heard of."""
        self.notices = Counter()
        self.moves = set()
        self.shown = {}
        """The last state that people were told of, by subject."""
        self._on_action = on_action
        self._meddling = self.chance.choice((0, 0.2, 0.7))

    def world(self, store=None):
        store, machine = store or self.store, self.machine
        seq = store.last_commit + 1
        return World(self.spec, store.records, self._answer, now=machine.now, uptime=machine.uptime, seq=seq)

    def _answer(self, query):
        if type(query) is Archived:
            return self.store.archived(KINDS[query.kind], query.id)
        if type(query) is IdInUse:
            return any(self.store.archived(kind, query.key) for kind in (Task, Run))
        return self.machine.answer(query)

    def _commit(self, decided):
        if not decided.mutations:
            return
        self.ledger.append(entry_for(decided.mutations, self.store.last_commit + 1, self.machine.now))
        self.store.apply(self.ledger[-1])
        for mutation in decided.mutations:
            before, after = mutation.before, mutation.after
            if before and after and before.state != after.state:
                self.moves.add((after.kind, before.state, after.state))
            elif before is None and after.kind in ("run", "task", "gate", "step"):
                self.known.append(after.id)
            elif before is None and after.kind == "notice":
                self.notices[after.subject, after.topic] += 1
            elif before is None and isinstance(after, Attempt):
                assert not self.machine.disk_is_low, f"{after.id} started on a disk that is nearly full"
                assert not self.spec.settings_errors, f"{after.id} started while the settings were broken"
            self._promise_terms(before, after)
        for action in decided.actions if self._on_action else ():
            self._on_action(action)
        promises.check_commit(self, decided)

    def _promise_terms(self, before, after):
        """A task that is brought back keeps its terms, unless it is a step, which has those of its run."""
        promised, present = self.machine.repository.promised, self._repository_of(after)
        if isinstance(after, Run) and before is None:
            promised.setdefault(after.id, present)
        elif isinstance(after, Task) and after.state == "queued" and (before is None or before.final):
            if source := after.parent or after.run:
                promised[after.id] = promised[source]
            elif after.reverts and before is None:
                promised[after.id] = replace(present, branch=promised[after.reverts.task].branch)
            else:
                promised.setdefault(after.id, present)

    def _repository_of(self, record):
        return about(self.spec.settings, record.spec.repository if isinstance(record, Task) else "").repository

    def _promise_anew(self, name):
        promised, present = self.machine.repository.promised, self._repository_of(self.store.find(Task, name))
        promised[name] = replace(present, branch=promised[name].branch) if name.endswith(".revert") else present

    def submit(self, request, fingerprint=None):
        try:
            decided = plan(
                self.world(), [Submission(Actor("person", Role.APPROVER), request, fingerprint)], only_requests=True
            )
        except Refused:
            return False
        request = getattr(request, "request", request)
        task = find_view(self.world(), getattr(request, "id", ""))
        if isinstance(request, Retry) and decided.replies[0].startswith("Retrying"):
            is_own = task and not (task.run and task.final)
            self._promise_anew(task.id if is_own else request.id.partition(".")[0])
        elif isinstance(request, RevertTask) and self.store.find(Task, f"{request.id}.revert"):
            self._promise_anew(f"{request.id}.revert")
        if task:
            self.person.note(request, task)
        self._commit(decided)
        return True

    def _restart(self):
        """A new process knows only the ledger, and must plan exactly what the old one would have."""
        restarted = MemoryStore()
        for entry in self.ledger:
            restarted.apply(decode_entry(encode_entry(entry).rstrip(), self.spec.settings))
        self.machine.receipts.clear()
        assert plan(self.world(restarted)) == plan(self.world()), "a restart changed the plan"
        self.store = restarted

    def run_pass(self):
        world, machine = self.world(), self.machine
        decided = plan(world)
        self._commit(decided)
        effects = [effect for _, effect in owed_effects(world)]
        if machine.goes_wrong(0.1):  # A crash, after some of the effects.
            effects = self.chance.sample(effects, self.chance.randint(0, len(effects)))
        for effect in effects:
            assert not isinstance(effect, Exception), repr(effect)
            machine.perform(effect, find_view(world, effect.key.partition("@")[0]))
        if machine.goes_wrong(0.1):
            machine.receipts.clear()
        return decided, effects

    def _approve(self):
        asking = awaiting_approval(self.world())
        for record in self.chance.sample(asking, len(asking)):
            if not self.machine.goes_wrong(0.6) and self.submit(Decide(record.id, True)):
                tree = isinstance(record, TaskView) and self.machine.repository.work_of(record)
                self.machine.repository.granted |= {("approval", tree or record.id), ("person", tree)}
        return self.person.attend() or bool(asking)

    def _disturb(self):
        machine, draw = self.machine, self.chance.random()
        if draw < 0.15 or not self.known:
            self.submit(random_command(self.chance, self.known))
        elif draw < 0.20:
            machine.repository.move_tip()
        elif draw < 0.25:
            machine.wait(self.chance.choice((15, 700, 700, 40_000)))
        elif draw < 0.26:
            machine.now += self.chance.choice((-3600, 3600))
        elif draw < 0.28:
            machine.locked_team = self.chance.choice((None, None, *TEAMS))
        elif draw < 0.29:
            machine.reboot()
            machine.receipts.clear()
        elif draw < 0.295:
            self._restart()
        elif draw < 0.34:
            self.spec = edited_spec(self.chance, self.spec)
        elif draw < 0.35:
            self.spec = Spec(self.spec.settings, self.spec.files, (_TYPO,))
        elif draw < 0.36:
            machine.disk_is_low = True
        elif draw < 0.46:
            self._put_right()

    def _put_right(self):
        self.spec, self.machine.disk_is_low = Spec(self.spec.settings, self.spec.files), False

    def _settle(self):
        machine = self.machine
        machine.faulty, machine.locked_team = False, None
        self._put_right()
        self.submit(Pause(paused=False))
        for _ in range(_CALM_PASSES_MAX):
            decided, effects = self.run_pass()
            if self._approve() or decided.mutations:
                continue
            if promises.is_at_rest(self):
                return
            # Time passes only as far as the plan asks, so work that nothing would wake is found.
            at_work = any(process.phase == "running" and not process.hung_at for process in machine.alive.values())
            if not at_work and not any(effect.key in machine.receipts for effect in effects):
                assert decided.wakes or effects, "work is left, and nothing will wake it"
                machine.wait(max(100, min(decided.wakes.values(), default=0) - machine.now))
            machine.go_on()
        raise AssertionError("it never settles")

    def run_unattended(self):
        """A night: nothing goes wrong, and nobody decides anything."""
        self.machine.faulty = False
        for _ in range(self.chance.randrange(10, 40)):
            self.run_pass()
            self.machine.go_on()
            self.machine.wait(2)
        self.machine.faulty = True

    def play(self):
        for _ in range(self.chance.randrange(8, 48 + int(60 * self._meddling))):
            self._disturb()
            if self.chance.random() < self._meddling:
                self.person.step_in()
            if self.chance.random() >= self._meddling:  # Or else they look first, and may send it back.
                self._approve()
            self.run_pass()
            self.machine.go_on()
            self.machine.wait(2)
        self._settle()
        promises.check_end(self)
        return self
