"""Keeps in sight the tickets that a dispatch of their folder has held back.

Such a ticket has no task, and a scheduled dispatch has nobody to read what it prints. So it is listed until the folder
is dispatched again, the ticket gets a task, or a person dismisses it.
"""

from reconciler.config.guards.ids import id_problem
from reconciler.core.world import World
from reconciler.people.controllers.request import Actor, Permission, Request
from reconciler.people.model.input_request import HeldTicket, HeldTickets
from reconciler.pipelines.controllers.runs import id_taken


def held_tickets(world: World) -> list[HeldTicket]:
    listed = (ticket for folder in world.records.of(HeldTickets) for ticket in folder.tickets)
    return [ticket for ticket in listed if id_problem(ticket.id) or not id_taken(world, ticket.id)]


def _keep(world: World, folder: str, tickets: tuple[HeldTicket, ...]) -> None:
    known = world.records.get(HeldTickets, folder)
    if known and tickets:
        world.update(known, tickets=tickets)
    elif known:
        world.archive(known)
    elif tickets:
        world.create(HeldTickets(id=folder, tickets=tickets))


def dismiss_ticket(world: World, name: str) -> bool:
    """Returns whether a ticket with this id was listed."""
    if not any(ticket.id == name for ticket in held_tickets(world)):
        return False
    for folder in world.records.of(HeldTickets):
        _keep(world, folder.id, tuple(ticket for ticket in folder.tickets if ticket.id != name))
    return True


class NoteHeldTickets(Request[None], frozen=True):
    """Replace what is known of each of these folders."""

    by_folder: dict[str, tuple[HeldTicket, ...]]

    @property
    def permission(self) -> Permission:
        return Permission.START_WORK

    def changes_something(self, world: World) -> bool:
        known = {folder.id: folder.tickets for folder in world.records.of(HeldTickets)}
        return any(known.get(folder, ()) != tickets for folder, tickets in self.by_folder.items())

    def apply(self, world: World, by: Actor) -> None:
        for folder, tickets in self.by_folder.items():
            _keep(world, folder, tickets)
