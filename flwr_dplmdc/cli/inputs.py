"""From the command line's files and names to tables."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from flwr_dplmdc.cli.terminal import tell_notes
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.federation.rules import Rules
from flwr_dplmdc.model import Model
from flwr_dplmdc.tables.encoding import feature_columns
from flwr_dplmdc.tables.errors import DisagreementError, TableError, listed, quoted
from flwr_dplmdc.tables.parsing.spelling import split_names
from flwr_dplmdc.tables.reading import Table, read_chunks, read_table, split_sites
from flwr_dplmdc.tables.schema.check import Check, check_tables
from flwr_dplmdc.tables.schema.options import TableOptions, load_declarations


def table_options(
    labels: Sequence[str] | None,
    ignore: Sequence[str] | None,
    schema: Path | None,
    group: str | None,
) -> TableOptions:
    declared = load_declarations(schema) if schema else {}
    return TableOptions(names(labels), names(ignore), declared, group or "")


def read_sites(
    files: Sequence[Path], site_column: str | None, options: TableOptions
) -> dict[str, Table]:
    """Return each site's table, or raise one error with every file that cannot be read."""
    tables, problems = try_reading_sites(files, site_column, options)
    if problems:
        raise DisagreementError(problems)
    return tables


def try_reading_sites(
    files: Sequence[Path], site_column: str | None, options: TableOptions
) -> tuple[dict[str, Table], list[str]]:
    """Return the tables that can be read, and what is wrong with the other files."""
    if site_column is not None:
        if len(files) > 1:
            raise InputError(f"--site-column splits a single file, but {len(files)} were given.")
        return split_sites(read_table(files[0], options.encoding), site_column), []
    tables, problems = {}, []
    owners: dict[str, Path] = {}
    for file in files:
        # Names that differ only in case would be one model file on Windows and macOS.
        if (key := file.stem.casefold()) in owners:
            problems.append(
                f"{owners[key]} and {file} would both be the site {quoted(file.stem)}. "
                "A site is named by its file, so rename one of them."
            )
            continue
        owners[key] = file
        try:
            tables[file.stem] = read_table(file, options.at(file.stem).encoding)
        except TableError as error:
            problems.append(str(error))
    return tables, problems


def check_sites(tables: Mapping[str, Table], options: TableOptions, n_sites: int) -> Check:
    """Check the tables under the rules of a study of so many sites."""
    rules = Rules().among(n_sites)
    return check_tables(tables, options, rules.min_rows, rules.min_count)


def read_rows(file: Path, model: Model) -> Iterator[Table]:
    """Yield a file in chunks, and pass on once whatever its reader skipped."""
    told: set[str] = set()
    previous = None
    for table in read_chunks(file, model.schema):
        notes, first, last = list(table.notes), table.row_numbers[0], table.row_numbers[-1]
        notes += absence_notes(table, model)
        if last - (first - 1 if previous is None else previous) > len(table):
            notes.append("its empty rows get no answer, so the answers do not line up with it.")
        tell_notes(f"{file}: {note}" for note in notes if note not in told)
        told.update(notes)
        previous = last
        yield table


def absence_notes(table: Table, model: Model) -> list[str]:
    pairs = zip(model.schema.features, feature_columns(table, model.schema), strict=True)
    absent = list(dict.fromkeys(feature.name for feature, column in pairs if column is None))
    return [f"it lacks {listed(absent)}, which the model reads as blank."] if absent else []


def names(arguments: Sequence[str] | None) -> list[str]:
    return [name for argument in arguments or () for name in split_names(argument)]
