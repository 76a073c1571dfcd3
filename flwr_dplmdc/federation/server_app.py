"""The Flower ServerApp: one study, from the run config to a folder of results."""

from flwr_dplmdc.federation import bundle  # noqa: F401

# isort: split
import shutil
from dataclasses import replace

import pandas as pd
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from flwr_dplmdc.errors import DPLMDCError
from flwr_dplmdc.federation.engines.run_config import Plan, plan_run
from flwr_dplmdc.federation.engines.threads import blas_limits
from flwr_dplmdc.federation.protocol import MODEL_FILE, logger, scratch_folder
from flwr_dplmdc.federation.server.checkpoint import STATE_FILE
from flwr_dplmdc.federation.server.results import StudyResult, write_results
from flwr_dplmdc.federation.server.study import run_study
from flwr_dplmdc.model import Model, load_model

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    try:
        plan = plan_run(grid, context.run_config)
        result = _run(grid, plan)
    except DPLMDCError as error:
        logger.error("The study failed: %s", error)
        raise
    for note in result.summary.notes:
        logger.warning("%s", note)
    if not result.summary.converged:
        logger.warning("The rounds ran out before the sites' models settled. Raise max-rounds.")
    if plan.demo_held_out is not None:
        _log_demo_scores(result.model, plan.demo_held_out)
    logger.info("Done in %d rounds. The results are in %s", result.summary.n_rounds, plan.out)


def _run(grid: Grid, plan: Plan) -> StudyResult:
    checkpoint, scratch = plan.checkpoint, plan.checkpoint / "sites" if plan.is_simulated else None
    if (checkpoint / STATE_FILE).exists():
        logger.info("Resuming from %s", checkpoint)
    elif (older := checkpoint.with_name(f"{checkpoint.name}.npz")).exists():
        logger.warning(
            "%s is from a version that sent sums in the clear. It is left as it is, and the "
            "study starts again from the sites' files.",
            older,
        )
    try:
        with blas_limits():
            result = run_study(grid, plan.settings, checkpoint, _log_progress, scratch)
        if scratch:
            files = {
                s.name: scratch_folder(scratch, s.name) / MODEL_FILE for s in result.summary.sites
            }
            own = {site: load_model(file) for site, file in files.items() if file.exists()}
            result = replace(result, site_models=own)
        write_results(result, plan.out)
        (checkpoint / STATE_FILE).unlink()
    finally:
        if not (checkpoint / STATE_FILE).exists():  # there is nothing to resume
            shutil.rmtree(checkpoint, ignore_errors=True)
    return result


def _log_progress(phase: str, done: int, most: int) -> None:
    if most > 1:
        logger.info("%s: round %d of at most %d", phase, done, most)
    elif not done:
        logger.info("%s: under way", phase)


def _log_demo_scores(model: Model, held_out: pd.DataFrame) -> None:
    for name, predicted in zip(model.label_names, model.predict(held_out).T, strict=True):
        right = (held_out[name] == predicted)[held_out[name].notna()]
        logger.info("Held-out accuracy on %s: %.1f%%", name, 100 * right.mean())
