"""surreal doctor"""

from contextlib import closing

from typer import Exit

from surreal_async import flags


def command(
    file: flags.ConfigFile = None,
    carla: flags.Carla = None,
    llm: flags.Llm = None,
    base_url: flags.BaseUrl = None,
    assignments: flags.Set = None,
) -> None:
    """Check a CARLA server, a model endpoint, or those that a config names. Exits with 1 if a check fails."""
    from surreal_async.config import compose
    from surreal_async.errors import BadInput

    given = [("carla", carla, "--carla"), ("llm", llm, "--llm"), ("llm.base_url", base_url, "--base-url")]
    config = compose(file, given, assignments or ())
    asks_model = config.llm.provider != "none" and (file is not None or "llm" in config.model_fields_set)
    if not (config.carla or asks_model):
        raise BadInput("say what to check: --carla 127.0.0.1:2000, --llm PROVIDER, or a config that names either")

    from surreal_async.doctor.endpoint import examine_endpoints
    from surreal_async.doctor.server import examine_server
    from surreal_async.opening import check_named_files
    from surreal_async.signals import run_interruptibly
    from surreal_async.status import say, show_messages
    from world.carla_backend.checks import Finding

    failed: list[str] = []

    def tell(finding: Finding) -> None:
        say(f"  {'ok  ' if finding.passed else 'FAIL'}  {finding.name:<14}{finding.detail}")
        failed.extend([finding.name] * (not finding.passed))

    check_named_files(config)
    show_messages()
    if config.carla:
        say(f"Server {config.carla}", "bold")
        with closing(examine_server(config)) as findings:
            for finding in findings:
                tell(finding)
    if asks_model:
        say("Model", "bold")
        run_interruptibly(lambda _: examine_endpoints(config, tell))
    say(f"Failed: {', '.join(failed)}." if failed else "All is well.", "bold")
    raise Exit(1 if failed else 0)
