"""A summary's figures in words, the same in the live status, plain lines and the closing summary."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from fleet.text import one_line

Figures: TypeAlias = Mapping[str, Any]


def describe_share(figures: Figures, model: Figures) -> str:
    if model["provider"] == "none":
        return "no model"
    sources = figures["sources"]
    caveat = "" if model["is_language_model"] else "; simulated, not a language model"
    parts = f"fresh {sources['fresh']:.2f}, reused {sources['reused']:.2f}"
    return f"model_share {figures['model_share']:.2f} ({parts}{caveat})"


def describe_driving(figures: Figures) -> str:
    return (
        f"{figures['mean_speed_kmh']:.1f} km/h, {figures['vehicle_km']:.1f} km, "
        f"{counted(figures['collisions'], 'collision')}, {counted(figures['overrides'], 'guard override')}"
    )


def describe_clock(figures: Figures) -> str:
    late_ms = figures["ticks"]["late_p99_ms"]
    parts = [f"{figures['real_time_factor']:.2f}x real time"]
    if late_ms is not None:
        parts.append(f"p99 tick lateness {late_ms:.1f} ms")
    if "frames_missed" in figures:
        parts.append(f"{counted(figures['frames_missed'], 'frame')} missed")
    if figures.get("foreign_ticks"):
        parts.append(f"{counted(figures['foreign_ticks'], 'tick')} by another client")
    return ", ".join(parts)


def describe_requests(figures: Figures) -> str:
    latency_ms, parts = figures["latency_ms"], [f"{figures['requests']['sent']:,} sent"]
    if latency_ms and latency_ms["count"]:
        parts.append(f"latency p50 {latency_ms['p50']:.0f} ms, p99 {latency_ms['p99']:.0f} ms")
    if cost_usd := figures["cost_usd"]:
        left_s = figures["cap_left_usd"] / cost_usd * figures["sim_s"]
        parts.append(f"${cost_usd:.4f} spent (at this rate the cap is {duration(left_s)} away)")
    return ", ".join(parts)


def describe_round(figures: Figures, model: Figures) -> str:
    return f"Round {figures['round']} ended: {describe_share(figures, model)}, {describe_driving(figures)}"


def describe_review(number: int, review: Figures) -> str:
    changes = describe_changes(review)
    return f"Coach on round {number}: {review['status']}" + (f"; guidelines {changes}" if changes else "")


def describe_changes(review: Figures) -> str:
    return ", ".join(f"{name} {len(review[name])}" for name in ("added", "kept", "dropped") if review.get(name))


def describe_cap(cap_usd: float, lasts_s: float, stops: bool, is_real: bool) -> str:
    then = "the run ends" if stops else "the cars drive on without the model"
    bill = "This run is billed" if is_real else "This run's bill is simulated"
    return (
        f"{bill}. Its cap of ${cap_usd:g} (llm.max_spend_usd) should last about {duration(lasts_s)} of "
        f"driving, or longer with reuse; then {then}."
    )


def summary_rows(summary: Figures) -> list[tuple[str, str]]:
    """Heading and text of each line of the status and of the closing summary."""
    model, rows = summary["llm"], [("Driving", describe_driving(summary)), ("Clock", describe_clock(summary))]
    if model["provider"] != "none":
        held, default = summary["sources"]["held"], summary["sources"]["default"]
        rows += [
            ("Sources", f"{describe_share(summary, model)}, held {held:.2f}, default {default:.2f}"),
            ("Actions", ", ".join(f"{name} {share:.0%}" for name, share in _largest(summary["actions"], 0.005))),
        ]
    if decisions := summary["decisions"]:
        rows += [
            ("Decisions", ", ".join(f"{name} {count:,}" for name, count in _largest(decisions["outcomes"], 1))),
            ("Requests", describe_requests(summary)),
            ("Last error", decisions.get("last_error") or ""),
        ]
    if (distance := summary.get("distance_to_humans", {}).get("mean")) is not None:
        rows.append(("Humanness", f"{distance:.2f} standard deviations from recorded human drivers"))
    return [(heading, one_line(text)) for heading, text in [("Model", model["label"]), *rows] if text]


def _largest(values: Mapping[str, float], at_least: float) -> list[tuple[str, float]]:
    return sorted(((name, value) for name, value in values.items() if value >= at_least), key=lambda item: -item[1])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 180 else f"{seconds:.3g} s"
