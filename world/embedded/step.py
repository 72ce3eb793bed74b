"""One frame of the embedded world, as one compiled call."""

from typing import NamedTuple

from world.compiled import Rows, inner, kernel
from world.embedded.bodies import FASTEST_WALK_MPS, drive, fall, walk, within
from world.embedded.contacts import Grid, find_contacts, resolve
from world.embedded.ground import Ground, follow_ground
from world.embedded.lights import Cycle, advance_lights
from world.roads.network import NONE
from world.state import Kind


class State(NamedTuple):
    actors: Rows  # ACTOR, by rising id
    bodies: Rows  # BODY, row for row
    ground: Ground
    cycle: Cycle
    grid: Grid


@kernel
def advance(state: State, controls: Rows, dt_s: float, response: float, shown: Rows) -> int:
    """Step, copy the actors to `shown`, and return the number of contacts in `state.grid`."""
    actors, bodies = state.actors, state.bodies
    take_controls(actors, bodies, controls)
    _move(state, dt_s, response)
    advance_lights(state.cycle, dt_s)
    count = find_contacts(actors, state.grid)
    for k in range(count):
        contact = state.grid.contacts[k]
        i, j = row_of(actors, contact.actor_id), row_of(actors, contact.other_id)
        if not (bodies[i].ghost or bodies[j].ghost):
            resolve(actors[i], bodies[i], actors[j], bodies[j], dt_s)
    for i in range(len(actors)):
        shown[i] = actors[i]
    return count


@kernel
def take_controls(actors: Rows, bodies: Rows, controls: Rows) -> None:
    row = NONE
    for k in range(len(controls)):
        control = controls[k]
        # Controls mostly come in the actors' order.
        row = row + 1 if row + 1 < len(actors) and actors[row + 1].id == control.id else row_of(actors, control.id)
        if row == NONE:
            continue
        body = bodies[row]
        if actors[row].kind == Kind.WALKER:
            body.heading_rad = within(control.heading_rad, -1e6, 1e6)
            body.pace_mps = within(control.speed_mps, 0.0, FASTEST_WALK_MPS)
        else:
            body.throttle, body.brake = within(control.throttle, 0.0, 1.0), within(control.brake, 0.0, 1.0)
            body.steer, body.lamps = within(control.steer, -1.0, 1.0), control.lamps


@kernel
def row_of(actors: Rows, actor_id: int) -> int:
    """Its row among actors in order of id, or NONE."""
    low, high = 0, len(actors)
    while low < high:
        middle = (low + high) // 2
        if actors[middle].id < actor_id:
            low = middle + 1
        else:
            high = middle
    return low if low < len(actors) and actors[low].id == actor_id else NONE


@inner
def _move(state: State, dt_s: float, response: float) -> None:
    for i in range(len(state.actors)):
        actor, body = state.actors[i], state.bodies[i]
        if body.pinned or actor.dormant or actor.kind == Kind.OTHER:
            continue
        if body.lift_m > 0.0:
            fall(actor, body, dt_s)
        if actor.kind == Kind.VEHICLE:
            drive(actor, body, dt_s, response)
        else:
            walk(actor, body, dt_s)
        if body.speed_mps != 0.0:
            follow_ground(actor, body, state.ground)
