"""The coach's review of a finished run."""

from pathlib import Path

from fleet.agents.offline import review_run
from llm_clients.providers import open_endpoint
from surreal_async.config import Config
from surreal_async.endpoints import RULES
from surreal_async.errors import BadInput
from surreal_async.record.folder import as_json, check_writable, write_file
from surreal_async.record.reader import Run
from surreal_async.signals import Interrupts
from surreal_async.status import say


async def review(run: Run, config: Config, out: Path, batches: bool, _: Interrupts) -> None:
    """The model is the one named now, never the run's: a paid provider is used only when it is asked for."""
    if out.exists():
        raise BadInput(f"{out} already exists; choose another --out")
    check_writable(out)
    if next(run.decisions(), None) is None:
        raise BadInput(f"{run.folder} holds no decision of a model to review")
    # Guidelines must suit the prompts of the drivers that were reviewed.
    prompt = config.prompt.model_copy(update={"preset": config.prompt.preset or run.info["config"]["prompt"]["preset"]})
    options = config.models.coach or config.llm
    async with open_endpoint(options.model_copy(update={"max_spend_usd": config.llm.max_spend_usd}), RULES) as endpoint:
        say(f"Reviewing {run.folder} with {endpoint.info.label}.")
        guidelines = await review_run(run.folder, endpoint, config.coach, prompt, batches)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_file(out, as_json(guidelines))
    if endpoint.is_paid:
        say(f"The review cost ${endpoint.ledger.cost_usd:.4f}.")
    say(f"Wrote {out}. Start a run from it with --set coach.guidelines_file={out}")
