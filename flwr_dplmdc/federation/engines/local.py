"""A study in this process, on tables that are all at hand."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from flwr.app import Context, Message
from flwr.clientapp.typing import ClientAppCallable
from flwr_gossip import LocalGrid, PublicError
from flwr_gossip.mod import configured_name

from flwr_dplmdc.federation.client.numpy_client import site_app
from flwr_dplmdc.federation.client.site import Site
from flwr_dplmdc.federation.client.sources import TableSource
from flwr_dplmdc.federation.engines.threads import blas_limits
from flwr_dplmdc.federation.rules import Rules
from flwr_dplmdc.federation.server.results import StudyResult
from flwr_dplmdc.federation.server.strategy import Progress
from flwr_dplmdc.federation.server.study import run_study
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.model import Model
from flwr_dplmdc.tables.errors import DisagreementError, SameTableError
from flwr_dplmdc.tables.schema.check import check_tables
from flwr_dplmdc.tables.table import Table

ModelObserver = Callable[[int, dict[str, Model]], None]  # (learning round, each site's model)


class _SiteError(BaseException):
    """Carries a site's error past the layers that would log it and hide its text."""


def _pass_error_on(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    try:
        return call_next(message, context)
    except PublicError as error:
        raise _SiteError(error.__cause__ or error) from None
    except Exception as error:
        raise _SiteError(error) from None


def run_local_study(
    tables: Mapping[str, Table],
    settings: StudySettings,
    progress: Progress | None = None,
    rules: Rules | None = None,
    observer: ModelObserver | None = None,
    tries_alone: bool = False,
) -> StudyResult:
    """Run a study on LocalGrid.

    The user owns every site here, so errors are told in full and the sites' models are returned.
    With ``tries_alone``, each site also trains alone, and its model says whether joining helped.
    """
    rules = (rules or Rules()).among(len(tables))
    final_models: dict[str, Model] = {}
    round_models: dict[str, Model] = {}

    def observe(site: str, number: int | None, model: Callable[[], Model]) -> None:
        if number is None:
            final_models[site] = model()
        elif observer:
            round_models[site] = model()
            if len(round_models) == len(tables):
                observer(number, dict(sorted(round_models.items())))
                round_models.clear()

    sites = {
        name: Site(
            name,
            TableSource(table),
            rules,
            tries_alone=tries_alone,
            observer=partial(observe, name),
        )
        for name, table in tables.items()
    }
    app = site_app(
        lambda context: sites[configured_name(context)], configured_name, mods=[_pass_error_on]
    )
    grid = LocalGrid(app, [{"site": name} for name in sites])
    try:
        with blas_limits(max(map(len, tables.values()))):
            result = run_study(grid, settings, progress=progress)
    except (_SiteError, DisagreementError) as caught:
        error = caught.args[0] if isinstance(caught, _SiteError) else caught
        if not isinstance(error, DisagreementError | SameTableError):
            raise error from error.__cause__
        problems = check_tables(tables, settings.options, rules.min_rows, rules.min_count).problems
        raise (DisagreementError(problems) if problems else error) from None
    return replace(result, site_models=dict(sorted(final_models.items())))
