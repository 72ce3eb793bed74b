"""Right of way that a map states in its junctions' <priority> records. It overrules what was inferred."""

from xml.etree.ElementTree import Element

from world.roads.network import Graph
from world.roads.strips import Strip


def apply_priorities(graph: Graph, strips: list[Strip], root: Element) -> None:
    """`strips` are in the order of the graph's lanes."""
    stated = {(record.get("high"), record.get("low")) for record in root.iterfind("junction/priority")}
    if not stated:
        return
    # A lane also takes in bits of the roads at its ends, which it may share with the other.
    roads_of = [{part.road.id for part in strip.parts} for strip in strips]

    def outranks(one: int, other: int) -> bool:
        own, theirs = roads_of[one] - roads_of[other], roads_of[other] - roads_of[one]
        return any((high, low) in stated for high in own for low in theirs)

    for number, lane in enumerate(graph.lanes):
        for conflict in graph.conflicts[lane.first_conflict :][: lane.conflict_count]:
            if (gives_way := outranks(conflict.other, number)) != outranks(number, conflict.other):
                conflict.gives_way = gives_way
