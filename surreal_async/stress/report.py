"""What a stress test leaves: JSON, JUnit XML and a page."""

from collections import Counter
from pathlib import Path

from surreal_async.record.folder import as_json, write_file
from surreal_async.stress.results import Results, as_junit, describe_fault, describe_incident
from surreal_async.views.axes import Axis
from surreal_async.views.charts import bars
from surreal_async.views.markup import Content, Html
from surreal_async.views.page import (
    Figure,
    badge,
    figures,
    folded,
    grid,
    link,
    note,
    number,
    page,
    paragraph,
    percent,
    section,
    table,
)

_SHOWN = 300
_LEAD_S = 3.0  # a replay opens this long before its incident
_HEADINGS = ("Seed", "Time, s", "Kind", "Brief", "Least TTC, s", "PET, s", "Impact, m/s", "Avoidable", "Fault", "")


def write_results(folder: Path, results: Results) -> None:
    write_file(folder / "stress.json", as_json(results))
    write_file(folder / "junit.xml", as_junit(results))
    write_file(folder / "stress.html", _page(results))


def verdict(results: Results) -> str:
    totals, failed = results["totals"], [check["name"] for check in results["checks"] if not check["passed"]]
    return (
        f"{'Failed ' + ', '.join(failed) if failed else 'Passed'}. The ego drove {totals['ego_km']:.2f} km. "
        f"Contacts: {totals['contacts']}, its own fault: {totals['at_fault_contacts']}. "
        f"Near misses: {totals['critical'] - totals['contacts']}. Briefs that came off: {totals['briefs_came_off']}."
    )


def _page(results: Results) -> bytes:
    totals, llm, episodes = results["totals"], results["llm"], results["episodes"]
    found = [(episode, incident) for episode in episodes for incident in episode["incidents"]]
    found.sort(key=lambda one: (not one[1]["contact"], one[1]["least_ttc_s"]))
    own, others = ([one for one in found if one[1]["involves_ego"] == wanted] for wanted in (True, False))
    kinds = Counter(incident["kind"] for _, incident in own)
    given = sum(brief["given"] for brief in results["briefs"])
    return page(
        "Stress test",
        verdict(results),
        note(
            f"Under test: {results['stack']}. Drivers: {llm['label']}.",
            tone="plain" if llm["is_language_model"] else "warn",
        ),
        figures(
            _count("At-fault contacts", totals["at_fault_contacts"], totals["contacts"]),
            _count("Avoidable contacts", totals["avoidable_contacts"], totals["contacts"]),
            Figure("Avoidable critical events", number(totals["avoidable_critical_per_km"]), "per ego km"),
            Figure("Briefs that came off", str(totals["briefs_came_off"]), f"of {given} given"),
        ),
        section("Thresholds", table(("Check", "Result", "Measured"), map(_check, results["checks"]))),
        section(
            "Briefs",
            table(
                ("Brief", "Words", "Given", "Came off", "Critical events"),
                (list(brief.values()) for brief in results["briefs"]),
            ),
        ),
        section(
            "The ego's incidents, worst first",
            grid(bars("By kind", dict(kinds.most_common()), Axis("incidents"))),
            table(_HEADINGS, (_row(*one) for one in own[:_SHOWN])),
            note(f"stress.json has all {len(own)}.") if len(own) > _SHOWN else None,
        ),
        section("What happened, and what the drivers said", *(_story(*one) for one in own[:_SHOWN])) if own else None,
        section("Contacts between others", table(_HEADINGS, (_row(*one) for one in others))) if others else None,
        section(
            "Episodes",
            table(("Seed", "Map", "Seconds", "Ego km", "Cars within 50 m", "Model share", ""), map(_episode, episodes)),
        ),
        note(
            "Critical: contact, or a time to collision (TTC) under 1.5 s. PET: post-encroachment time. Avoidable: "
            "braking at 6 m/s² from 0.5 s after the hazard entered the ego's path prevents contact."
        ),
        kind="stress",
    )


def _count(label: str, count: int, contacts: int) -> Figure:
    return Figure(label, str(count), f"of {contacts} in all", "bad" if count else "good")


def _check(check: Results) -> list[Content]:
    return [check["name"], badge("passed", "good") if check["passed"] else badge("failed", "bad"), check["detail"]]


def _row(episode: Results, incident: Results) -> list[Content]:
    return [
        episode["seed"],
        _replay(f"{incident['t_s']:.1f}", episode, incident),
        badge(incident["kind"], "bad" if incident["contact"] else "plain"),
        *(incident[key] for key in ("brief", "least_ttc_s", "pet_s", "impact_mps")),
        "yes" if incident["avoidable"] else "no",
        describe_fault(incident),
        link("scenario", f"{episode['folder']}/{incident['scenario']}") if incident["scenario"] else "",
    ]


def _replay(text: str, episode: Results, incident: Results) -> Html:
    moment = f"t={incident['t_s'] - _LEAD_S:.2f}&car={incident['actor_id']}"
    return link(text, f"{episode['folder']}/report.html", moment)


def _story(episode: Results, incident: Results) -> Html:
    headings = ("Driver", "Time, s", "Brief", "Situation", "Explanation", "Action", "Source")
    title = f"Seed {episode['seed']}, {incident['t_s']:.1f} s: {incident['kind']}"
    said = table(headings, (list(one.values()) for one in incident["said"])) if incident["said"] else None
    return folded(title, paragraph(f"At {describe_incident(incident)} ", _replay("Watch it", episode, incident)), said)


def _episode(episode: Results) -> list[Content]:
    return [
        *(episode[key] for key in ("seed", "map", "sim_s", "ego_km", "cars_near_ego")),
        f"{percent(episode['model_share'])} (fresh {percent(episode['sources']['fresh'])})",
        link("replay", f"{episode['folder']}/report.html"),
    ]
