"""The Flower ServerApp: one study, from the run config to a folder of results."""

from flwr_dplmdc.federation import bundle  # noqa: F401

# isort: split
import pandas as pd
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from flwr_dplmdc.errors import DPLMDCError
from flwr_dplmdc.federation.engines.run_config import plan_run
from flwr_dplmdc.federation.protocol import logger
from flwr_dplmdc.federation.server.results import write_results
from flwr_dplmdc.federation.server.study import run_study
from flwr_dplmdc.model import Model

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    try:
        plan = plan_run(grid, context.run_config)
        if plan.checkpoint.exists():
            logger.info("Resuming from %s", plan.checkpoint)
        result = run_study(grid, plan.settings, plan.checkpoint, _log_progress)
        write_results(result, plan.out)
    except DPLMDCError as error:
        logger.error("The study failed: %s", error)
        raise
    plan.checkpoint.unlink()
    for note in result.summary.notes:
        logger.warning("%s", note)
    if not result.summary.converged:
        logger.warning("The rounds ran out before the sites' models settled. Raise max-rounds.")
    if plan.demo_held_out is not None:
        _log_demo_scores(result.model, plan.demo_held_out)
    logger.info("Done in %d rounds. The results are in %s", result.summary.n_rounds, plan.out)


def _log_progress(phase: str, done: int, most: int) -> None:
    if most > 1:
        logger.info("%s: round %d of at most %d", phase, done, most)
    elif not done:
        logger.info("%s: one round", phase)


def _log_demo_scores(model: Model, held_out: pd.DataFrame) -> None:
    for name, predicted in zip(model.label_names, model.predict(held_out).T, strict=True):
        right = (held_out[name] == predicted)[held_out[name].notna()]
        logger.info("Held-out accuracy on %s: %.1f%%", name, 100 * right.mean())
