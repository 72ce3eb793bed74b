"""Totals over the episodes, the thresholds' verdict, and the same as JUnit XML."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias
from xml.etree import ElementTree

from fleet.text import one_line
from surreal_async.stress.options import Brief, Suite, Thresholds

Results: TypeAlias = dict[str, Any]

FORMAT_VERSION = 1


def gather_results(suite: Suite, episodes: Sequence[Results], complete: bool) -> Results:
    """The content of stress.json."""
    totals = total(episodes)
    problems = [f"seed {one['seed']}: {one['problem']}" for one in episodes if one["problem"]]
    problems += [] if complete else ["the test ended early"]
    thresholds = suite.thresholds
    if all(brief.kind == "nearby" for brief in suite.briefs or ()):  # none that can be judged
        thresholds = thresholds.model_copy(update={"min_briefs_came_off": None})
    checks = [
        {"name": "ran_to_the_end", "passed": not problems, "detail": "; ".join(problems) or "every episode did"},
        *_checks(thresholds, totals),
    ]
    return {
        "format_version": FORMAT_VERSION,
        "passed": all(check["passed"] for check in checks),
        "stack": suite.describe_stack(),
        "llm": episodes[0]["llm"],
        "checks": checks,
        "totals": totals,
        "briefs": [count_brief(brief, episodes) for brief in suite.briefs or ()],
        "episodes": list(episodes),
    }


def total(episodes: Sequence[Results]) -> Results:
    everyones = [incident for episode in episodes for incident in episode["incidents"]]
    critical = [incident for incident in everyones if incident["involves_ego"]]
    contacts = [incident for incident in critical if incident["contact"]]
    ego_km, avoidable = sum(one["ego_km"] for one in episodes), sum(one["avoidable"] for one in critical)
    return {
        "ego_km": round(ego_km, 3),
        "cars_near_ego": round(sum(one["cars_near_ego"] for one in episodes) / len(episodes), 1),
        "contacts": len(contacts),
        "at_fault_contacts": sum(one["at_fault"] == "ego" for one in contacts),
        "avoidable_contacts": sum(one["avoidable"] for one in contacts),
        "critical": len(critical),
        "avoidable_critical": avoidable,
        "avoidable_critical_per_km": round(avoidable / ego_km, 2) if ego_km else None,
        "ttc_s": min((one["least_ttc_s"] for one in critical), default=None),
        "briefs_came_off": sum(bool(one["came_off"]) for episode in episodes for one in episode["attempts"]),
        "contacts_of_others": sum(not one["involves_ego"] for one in everyones),
        "contacts_caused_by_our_drivers": sum(one["contact"] and one["at_fault"] == "our_driver" for one in everyones),
    }


def count_brief(brief: Brief, episodes: Sequence[Results]) -> Results:
    def of_it(key: str) -> list[Results]:
        return [one for episode in episodes for one in episode[key] if one["brief"] == brief.title]

    return {
        "name": brief.title,
        "text": brief.text,
        "given": len(of_it("attempts")),
        "came_off": None if brief.kind == "nearby" else sum(one["came_off"] for one in of_it("attempts")),
        "critical": sum(one["involves_ego"] for one in of_it("incidents")),
    }


def describe_incident(incident: Results) -> str:
    what = f"contact at {incident['impact_mps']:.1f} m/s" if incident["contact"] else "near miss"
    return (
        f"{incident['t_s']:.1f} s: {incident['kind']}, {what}, {'' if incident['avoidable'] else 'not '}avoidable; "
        f"{describe_fault(incident)}. {describe_response(incident)}"
    ).rstrip()


def describe_response(incident: Results) -> str:
    if not (response := incident["response"]):
        return ""
    braked_s = response["braked_after_s"]
    return (
        f"Actor {incident['other_id']} was in the ego's path for {response['warning_s']:.1f} s before. The ego, at "
        f"{response['speed_mps']:.1f} m/s, {'did not brake' if braked_s is None else f'braked after {braked_s:.1f} s'}."
    )


def describe_fault(incident: Results) -> str:
    actor = f"actor {incident['at_fault_id']}"
    who = {"ego": "the ego", "our_driver": f"our driver ({actor})", "other": actor, "undetermined": "undetermined:"}
    return f"{who[incident['at_fault']]} {incident['why']}"


def list_incidents(results: Results, contacts_only: bool) -> list[str]:
    """The ego's, in order."""
    return [
        f"Seed {episode['seed']}, {describe_incident(incident)}"
        for episode in results["episodes"]
        for incident in episode["incidents"]
        if incident["involves_ego"] and (incident["contact"] or not contacts_only)
    ]


def as_junit(results: Results) -> bytes:
    checks = results["checks"]
    counts = {"tests": str(len(checks)), "failures": str(sum(not check["passed"] for check in checks)), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="surreal stress")
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in {"stack": results["stack"], "llm": results["llm"]["label"], **results["totals"]}.items():
        ElementTree.SubElement(properties, "property", name=name, value=one_line(str(value)))
    for check in checks:
        case = ElementTree.SubElement(suite, "testcase", classname="surreal.stress", name=check["name"])
        if not check["passed"]:
            failure = ElementTree.SubElement(case, "failure", message=one_line(check["detail"]))
            failure.text = "\n".join(list_incidents(results, contacts_only=True))
    ElementTree.SubElement(suite, "system-out").text = "\n".join(list_incidents(results, contacts_only=False))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _checks(thresholds: Thresholds, totals: Results) -> Iterator[Results]:
    for name, limit in thresholds.model_dump(exclude_none=True).items():
        bound, _, key = name.partition("_")
        value = totals[key]
        passed = value is None or (value <= limit if bound == "max" else value >= limit)
        detail = f"{'none' if value is None else value} (at {'most' if bound == 'max' else 'least'} {limit})"
        yield {"name": name, "passed": passed, "value": value, "limit": limit, "detail": detail}
