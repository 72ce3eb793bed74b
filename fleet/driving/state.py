"""The arrays that the driving kernels share. Distances "ahead" run along the route from the car's centre."""

from enum import IntEnum
from typing import NamedTuple

from world.compiled import Row, Rows, inner, record
from world.roads.locate import PointIndex
from world.roads.network import Graph

FAR_M = 1e6  # nothing in sight
STANDING_MPS = 0.3
ROUTE_LANES = 32
DUE_TIMES = 8
CURVE_POINTS = 6


class Cause(IntEnum):
    """Why a driver is held, overridden or refused."""

    NONE = 0
    VEHICLE = 1
    WALKER = 2
    OBSTACLE = 3
    LIGHT = 4
    STOP_SIGN = 5
    RIGHT_OF_WAY = 6
    NO_ROOM = 7
    QUEUE = 8
    LANE_END = 9
    NO_LANE = 10
    MARKING = 11
    JUNCTION = 12
    NO_GAP = 13
    CHANGING_LANE = 14


class Happening(IntEnum):
    OVERRIDE = 0
    REFUSED = 1
    ARRIVED = 2
    ABORTED = 3
    LEFT_MAP = 4
    STUCK = 5
    CRASHED = 6


DRIVER = record(
    id="i8",
    chance="u8",  # the state of its own random numbers
    actor="i8",  # its row in this snapshot, or NONE
    persona="u1",
    # The car
    half_length_m="f8",
    half_width_m="f8",
    wheelbase_m="f8",
    max_steer_rad="f8",
    curve_mps=("f4", (CURVE_POINTS,)),
    curve_share=("f4", (CURVE_POINTS,)),
    # Where it is
    x_m="f8",
    y_m="f8",
    z_m="f8",
    ux="f8",
    uy="f8",
    speed_mps="f8",
    accel_mps2="f8",
    yaw_rate_radps="f8",
    # What it sees
    leader="i8",  # a row of the shapes, or NONE
    leader_gap_m="f8",
    leader_mps="f8",
    gate_m="f8",  # bumper to the first line that it has no leave to cross
    gate_lane="i8",
    hold="u1",  # the Cause that keeps it at that line
    yielding="?",  # slowing for a car in the junction
    waits_for="i8",  # the driver that it stands for, or NONE
    squeezes_past="i8",
    squeeze_until_s="f8",
    cruise_mps="f8",
    bend_at_m="f8",  # on the odometer: the bend or limit that binds
    bend_mps="f8",
    # What it has in mind
    goal="i8",  # a row of the costs; 0 wanders
    goal_x_m="f8",
    goal_y_m="f8",
    replans="?",
    stopped_for="i8",  # the lane whose stop sign it has served
    gambled_on="i8",  # the lane for which the next two were drawn
    runs_light="?",
    runs_sign="?",
    runs_light_at="i8",  # the lane for which it took a ticket against the light
    blind_to_vehicles="?",
    blind_to_walkers="?",
    restlessness="f8",  # wanders about 0: nobody holds a gap or a speed exactly
    lapse_until_s="f8",
    wanted_side="i8",  # -1 left, 1 right: a lane that it is waiting to get into
    ordered_side="i8",
    changed_lane_s="f8",
    instructed="?",
    briefed="?",
    # Timers
    think_at_s="f8",
    ponder_at_s="f8",
    waiting_s="f8",  # at a line, for other traffic
    locked_s="f8",  # standing behind something that also stands
    ready_s="f8",  # standing with the way clear
    progress_m="f8",
    progress_s="f8",
    crashed_s="f8",
    asked_to_move_s="f8",
    # The decision in force
    action="u1",
    source="u1",
    answered="u1",  # the Source of the last answer
    change_pending="?",
    target_mps="f8",
    observed_s="f8",
    answered_s="f8",
    fresh_until_s="f8",
    hold_until_s="f8",
    answered_bands="i8",
    bands="i8",
    due_at_s="f8",
    due_times_s=("f8", (DUE_TIMES,)),  # latest first
    # Guard and controller
    need_mps2="f8",  # the braking that the worst hazard calls for
    need_cause="u1",
    guarding="?",
    overridden_s="f8",
    braking_hard="?",
    command_mps2="f8",
    expected_mps2="f8",
    throttle_trim_mps2="f8",
    brake_trim="f8",
    body_bend_per_m="f8",
    wheel_rad="f8",
    expected_wheel_rad="f8",
    steer_product="f8",
    steer_square="f8",
)

# The lanes ahead, and the line to take along them: from `from_m` out to `aim_m`, and later back to `home_m`.
ROUTE = record(
    lanes=("i8", (ROUTE_LANES,)),
    tickets=("i8", (ROUTE_LANES,)),  # 0 until it has leave to enter; lower goes first
    count="i8",  # 0 when the car is not on any lane
    ends="?",
    s_m="f8",  # along the first lane
    length_m="f8",  # from the start of the first lane
    odometer_m="f8",
    offset_m="f8",  # measured, to the right of the lane's centre
    shift_side="i8",  # of the lane change or pass under way
    passing="?",
    from_m="f8",
    aim_m="f8",
    home_m="f8",
    shift_at_m="f8",  # on the odometer
    back_at_m="f8",
    shift_length_m="f8",
)


class Role(IntEnum):
    SOLID = 0
    FORECAST = 1  # where a walker or a stray vehicle is heading
    INTENT = 2  # where one of ours is moving to
    REQUEST = 3  # where one of ours would like to be let in


SHAPE = record(
    x_m="f8",
    y_m="f8",
    z_m="f8",
    ux="f8",
    uy="f8",
    half_length_m="f8",
    half_width_m="f8",
    vx_mps="f8",
    vy_mps="f8",
    accel_mps2="f8",
    actor="i8",
    driver="i8",  # NONE for a stranger
    kind="u1",
    role="u1",
    ego="?",
)
ENTRY = record(shape_number="i8", following="i8")

STRANGER_TICKET = -1
CLAIM = record(
    at_m="f8",  # the car's centre from the lane's start; negative on the approach
    speed_mps="f8",
    length_m="f8",
    ticket="i8",
    lane="i8",
    driver="i8",
    following="i8",
    onward="?",  # it has leave to cross the next line too
)

# `line_m`: where a bumper waits for leave to enter, from the lane's start.
# `standing`: cars lately standing on the lane. `queue`: those, and fewer of those beyond it by the best way on.
GATE = record(line_m="f8", standing="f8", queue="f8", gated="?")
NOTICE = record(driver="i8", happening="u1", cause="u1", action="u1")
DUE = record(
    driver_id="i8",
    bands="i8",
    speed_mps="f8",
    limit_mps="f8",
    leader_gap_m="f8",
    leader_mps="f8",
    follower_gap_m="f8",
    junction_m="f8",
    next_turn="i8",
    walker_m="f8",
    ego_m="f8",
    risk="f8",
    changed="?",
)
LABEL = record(ours="?", action="u1", source="u1", persona="u1", lamps="u2")

# One row: the settings of the run, the time, and how much of each list is in use.
BOARD = record(
    guard="?",
    left_hand="?",
    interval_s="f8",  # 0 with no model
    budget_s="f8",
    lookahead_s="f8",
    relocate_after_s="f8",
    t_s="f8",
    dt_s="f8",
    ambient_lamps="u4",
    last_ticket="i8",
    shapes="i8",
    entries="i8",
    claims="i8",
    notices="i8",
    dues="i8",
    controls="i8",
    absent="i8",
    ego="i8",  # its row in this snapshot, or NONE
)


class Town(NamedTuple):
    graph: Graph
    gates: Rows  # GATE for each lane
    costs: Rows  # float32 (goals, lanes)


class Around(NamedTuple):
    """Everything that can be in a car's way, in a hashed grid. The first shapes are the snapshot's actors."""

    shapes: Rows
    first: Rows
    entries: Rows


class Claims(NamedTuple):
    """Who is in or coming to each junction lane."""

    first: Rows
    rows: Rows


class Cars(NamedTuple):
    drivers: Rows  # DRIVER by rising id
    routes: Rows  # ROUTE for each, and a spare one to try things on
    bodies: Rows  # fleet.traits.BODY
    tallies: Rows  # fleet.tally.TALLY


class Outputs(NamedTuple):
    controls: Rows
    notices: Rows
    dues: Rows


class Setup(NamedTuple):
    """What lasts from tick to tick."""

    boards: Rows
    town: Town
    point_index: PointIndex
    cars: Cars
    around: Around
    claims: Claims
    outputs: Outputs


class Car(NamedTuple):
    """One driver's rows."""

    number: int
    me: Row
    route: Row
    body: Row
    tally: Row
    board: Row


@inner
def report(car: Car, notices: Rows, happening: int, cause: int) -> None:
    if car.board.notices < len(notices):
        notice = notices[car.board.notices]
        notice.driver, notice.happening, notice.cause, notice.action = car.number, happening, cause, car.me.action
        car.board.notices += 1


@inner
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
