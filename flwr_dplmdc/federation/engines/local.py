"""A study in this process, on tables that are all at hand."""

from collections.abc import Mapping

from flwr.app import Context, Error, Message
from flwr.clientapp.typing import ClientAppCallable
from flwr_gossip import LocalGrid, PublicError, numpy_client_app
from threadpoolctl import threadpool_limits

from flwr_dplmdc.federation.client.numpy_client import SiteClient
from flwr_dplmdc.federation.client.site import MIN_COUNT, MIN_ROWS, Site
from flwr_dplmdc.federation.client.sources import TableSource
from flwr_dplmdc.federation.server.network import Progress
from flwr_dplmdc.federation.server.results import StudyResult
from flwr_dplmdc.federation.server.study import ModelObserver, run_study
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.tables.errors import DisagreementError
from flwr_dplmdc.tables.schema.check import check_tables
from flwr_dplmdc.tables.table import Table

# On fewer rows BLAS's threads gain little, and on a busy machine their waiting costs several times
# the work itself.
ROWS_FOR_THREADS = 20_000


def run_local_study(
    tables: Mapping[str, Table],
    settings: StudySettings,
    progress: Progress | None = None,
    min_rows: int = MIN_ROWS,
    min_count: int = MIN_COUNT,
    observer: ModelObserver | None = None,
) -> StudyResult:
    """Run a study on LocalGrid. The user owns every site here, so errors are told in full."""
    sites = {
        name: Site(name, TableSource(table), None, min_rows, min_count)
        for name, table in tables.items()
    }
    errors: list[BaseException] = []

    def client(context: Context) -> SiteClient:
        return SiteClient(sites[str(context.node_config["site"])], context.state)

    def keep_error(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
        try:
            return call_next(message, context)
        except Exception as error:
            errors.append((error.__cause__ or error) if isinstance(error, PublicError) else error)
            return Message(Error(0), reply_to=message)

    def raise_error(message: Message, context: Context, deliver: ClientAppCallable) -> Message:
        reply = deliver(message, context)
        if errors:
            raise errors[0]
        return reply

    app = numpy_client_app(client, mods=[keep_error])
    grid = LocalGrid(app, [{"site": name} for name in sites], intercept=raise_error)
    is_large = any(len(table) > ROWS_FOR_THREADS for table in tables.values())
    try:
        with threadpool_limits(None if is_large else 1, user_api="blas"):
            return run_study(grid, settings, progress=progress, observer=observer)
    except DisagreementError as error:
        problems = check_tables(tables, settings.options, min_rows, min_count).problems
        raise DisagreementError(problems or error.problems) from None
