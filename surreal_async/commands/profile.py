"""surreal profile"""

from typing import Annotated, Any

from typer import Option

from surreal_async import flags
from surreal_async.errors import BadInput

_HOSTED = {"anthropic", "openai"}


def command(
    file: flags.ConfigFile = None,
    models: Annotated[
        list[str] | None, Option("--llm", metavar="PROVIDER[:MODEL]", help="Repeatable. [default: local]")
    ] = None,
    base_url: flags.BaseUrl = None,
    map_name: flags.Map = None,
    vehicles: Annotated[
        str | None, Option(metavar="N,N", help="Fleet sizes. [default: 10,40,160; local 1,8,32]")
    ] = None,
    budgets: Annotated[str | None, Option(metavar="S,S", help="Budgets. [default: the provider's]")] = None,
    modes: Annotated[str | None, Option(metavar="raw,tuned", help="[default: both]")] = None,
    duration: Annotated[float | None, Option(metavar="S", help="Measured seconds of each fleet. [default: 15]")] = None,
    warm_up: Annotated[float | None, Option(metavar="S", help="Left out before. [default: 5; local tuned 30]")] = None,
    exam: Annotated[int | None, Option(metavar="N", help="Scenes in the exam; 0 for none. [default: 30]")] = None,
    estimate: Annotated[bool, Option("--estimate", help="Print the time and cost, and send nothing.")] = False,
    out: flags.Out = None,
    assignments: flags.Set = None,
) -> None:
    """Find how many cars an endpoint can drive, how well, and at what cost."""
    from surreal_async.config import compose
    from surreal_async.profile.options import ProfileOptions
    from surreal_async.settings import Settings

    sweep = Settings(ProfileOptions)
    given: list[tuple[str, Any, str]] = [
        ("vehicles", _items(vehicles), "--vehicles"),
        ("budgets_s", _items(budgets), "--budgets"),
        ("modes", _items(modes), "--modes"),
        ("duration_s", duration, "--duration"),
        ("warm_up_s", warm_up, "--warm-up"),
        ("exam_scenes", exam, "--exam"),
    ]
    for key, value, flag in given:
        if value is not None:
            sweep.set(key, value, flag)
    options = sweep.validate()

    hosted = _HOSTED & {_provider(model) for model in models or ()}
    configs = []
    for model in dict.fromkeys(models) if models else [None]:
        url = None if hosted and _provider(model or "") not in hosted else base_url
        given = [("llm", model, "--llm"), ("llm.base_url", url, "--base-url"), ("map", map_name, "--map")]
        configs.append(compose(file, [*given, ("out", out, "--out")], assignments or ()))
    if any(config.llm.provider == "none" for config in configs):
        raise BadInput("--llm none has no endpoint to profile; try simulated")
    if len(hosted) > 1 and any(one.llm.base_url or one.llm.api_key_env or one.llm.headers for one in configs):
        raise BadInput("a base URL, key variable or header is for one provider: profile anthropic and openai apart")

    from surreal_async.profile.sweep import run_profile
    from surreal_async.signals import run_interruptibly
    from surreal_async.status import show_messages

    show_messages()
    with sweep.blaming():
        run_interruptibly(lambda _: run_profile(configs, options, estimate))


def _items(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]


def _provider(model: str) -> str:
    return model.partition(":")[0].strip().lower()
