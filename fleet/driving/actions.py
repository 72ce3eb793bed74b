"""The action in force, and where it came from."""

from fleet.driving.state import DUE_TIMES, STANDING_MPS, Car
from fleet.scene import Action, Source
from world.compiled import Row, Rows, inner, kernel

SPEED_STEP_MPS = 5 / 3.6
CREEP_MPS = 2.0
TOP_OVER_CRUISE = 1.4
FRESH_S = 5.0  # the longest that an answer counts while the car moves
HOLD_S = 3.0
NEVER_S = 1e12


@kernel
def take_answer(
    drivers: Rows, boards: Rows, number: int, observed_s: float, bands: int, action: int, source: int
) -> None:
    me, board = drivers[number], boards[0]
    if observed_s < me.observed_s:  # overtaken by the answer to a later question
        return
    me.action, me.answered, me.answered_bands = action, source, bands
    me.observed_s, me.answered_s, me.fresh_until_s, me.hold_until_s = observed_s, board.t_s, NEVER_S, NEVER_S
    for k in range(DUE_TIMES):
        if me.due_times_s[k] > observed_s:
            me.fresh_until_s = me.due_times_s[k] + board.budget_s
    me.change_pending = action == Action.LANE_CHANGING_LEFT or action == Action.LANE_CHANGING_RIGHT
    if action == Action.SPEED_UP:
        me.target_mps = max(me.speed_mps + SPEED_STEP_MPS, me.cruise_mps)
    elif action == Action.SPEED_DOWN:
        me.target_mps = max(me.speed_mps - SPEED_STEP_MPS, CREEP_MPS)
    else:
        me.target_mps = me.speed_mps


@inner
def note_due(me: Row, board: Row) -> None:
    for k in range(DUE_TIMES - 1, 0, -1):
        me.due_times_s[k] = me.due_times_s[k - 1]
    me.due_times_s[0], me.due_at_s = board.t_s, board.t_s + board.interval_s
    me.fresh_until_s = min(me.fresh_until_s, board.t_s + board.budget_s)


@inner
def age_action(car: Car) -> None:
    """Fresh or reused, then held, then the default."""
    me, t_s = car.me, car.board.t_s
    if me.answered == Source.DEFAULT:
        me.source, me.change_pending = Source.DEFAULT, False
        return
    too_old = t_s > me.fresh_until_s or (t_s > me.answered_s + FRESH_S and me.speed_mps > STANDING_MPS)
    if too_old and me.hold_until_s == NEVER_S:
        me.hold_until_s = t_s + HOLD_S
    me.source = me.answered if me.hold_until_s == NEVER_S else Source.HELD.value
    changes_lane = me.action == Action.LANE_CHANGING_LEFT or me.action == Action.LANE_CHANGING_RIGHT
    if me.source == Source.HELD and (t_s >= me.hold_until_s or (changes_lane and not car.route.shift_side)):
        me.action, me.source, me.answered = Action.NORMAL_BEHAVIOR, Source.DEFAULT, Source.DEFAULT
