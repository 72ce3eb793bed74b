"""Who is in, or coming to, each junction lane."""

from fleet.driving.state import Car, Claims, Town
from world.compiled import Row, inner
from world.roads.network import NONE

CLAIMS_PER_ACTOR = 24
NOTICE_S = 9.0  # how long before arriving a car counts as coming
NOTICE_M = 30.0


@inner
def clear_claims(claims: Claims, board: Row) -> None:
    for number in range(board.claims):
        claims.first[claims.rows[number].lane] = NONE
    board.claims = 0


@inner
def add_claim(claims: Claims, board: Row, lane: int, at_m: float, speed_mps: float) -> int:
    """The new row, as a stranger's with no ticket."""
    number = min(board.claims, len(claims.rows) - 1)
    claim = claims.rows[number]
    if number < len(claims.rows) - 1:  # the last row soaks up any overflow
        claim.lane, claim.following = lane, claims.first[lane]
        claims.first[lane] = number
        board.claims += 1
    claim.at_m, claim.speed_mps, claim.length_m = at_m, speed_mps, 5.0
    claim.ticket, claim.driver, claim.onward = 0, NONE, False
    return number


@inner
def claim_route(car: Car, town: Town, claims: Claims) -> None:
    """Claim each lane that the car has a ticket for, and announce it on those that it will reach soon."""
    me, route = car.me, car.route
    start_m, previous = -route.s_m, NONE
    for slot in range(route.count):
        lane, ticket = route.lanes[slot], route.tickets[slot]
        if town.gates[lane].gated:
            if not ticket and start_m > NOTICE_M + NOTICE_S * me.speed_mps:
                return
            if ticket and previous != NONE:
                claims.rows[previous].onward = True
            previous = add_claim(claims, car.board, lane, -start_m, me.speed_mps)
            claim = claims.rows[previous]
            claim.ticket, claim.driver, claim.length_m = ticket, car.number, 2.0 * me.half_length_m
        start_m += town.graph.lanes[lane].length_m
