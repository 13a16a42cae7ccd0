"""Build a large synthetic survey by replicating a real one, and time its statistics.

python -m benchmarks.synthetic_survey build BASE.duckdb LARGE.duckdb [SITE_COUNT]
python -m benchmarks.synthetic_survey stats LARGE.duckdb

Each copy is stored as one merge of a run would store it: on one thread, with the ions first.
Every fourth copy starts new families, by rotating the alphabet of the sequences.
"""

import sys
import time
from pathlib import Path

import duckdb

from survey.sequence.residues import AMINO_ACIDS
from survey.store.connection import begin_transaction, connect_read_only, initialize_database
from survey.store.queries.statistics import list_statistics, query_statistics
from survey.store.sql import fetch_scalar, quote_literal

MAX_SITE_COUNT = 20_000_000
COPIES_PER_FAMILY = 4
GROUP_COLUMNS = ("family", "sequence_group", "site_group")
ION_FILTERS = {
    "sites": "deposited <> 'water'",
    "model_predictions": "deposited <> 'water'",
    "contacts": "of_ion",
}
TABLES_QUERY = """
    SELECT table_name, list(column_name) FROM duckdb_columns()
    SEMI JOIN duckdb_tables() USING (database_name, table_name)
    WHERE database_name = 'base' AND table_name NOT IN ('migrations', 'decisions') GROUP BY ALL
"""


def replicate_survey(base: Path, target: Path, site_count: int = MAX_SITE_COUNT) -> None:
    """Fill the new survey `target` with whole copies of `base`, up to `site_count` sites."""
    if target.exists() or site_count > MAX_SITE_COUNT:
        sys.exit(f"Name a new file, and at most {MAX_SITE_COUNT:,} sites.")
    with duckdb.connect(base, read_only=True) as db:
        copy_count = site_count // fetch_scalar(db, "SELECT count(*) FROM sites")
    initialize_database(target)
    for copy_number in range(copy_count):
        with begin_transaction(target) as db:
            db.execute(f"""
                ATTACH {quote_literal(str(base))} AS base (READ_ONLY);
                SET threads = 1;
                SET disabled_compression_methods = 'alprd,rle,zstd,fsst';
                SET write_buffer_row_group_count = 1
            """)
            for table, columns in db.execute(TABLES_QUERY).fetchall():
                for statement in build_inserts(table, columns, copy_number):
                    db.execute(statement)


def build_inserts(table: str, columns: list[str], copy_number: int) -> list[str]:
    """Return the statements that add one copy of `table`, with new ids, families and sequences."""
    group_number, index_in_group = divmod(copy_number, COPIES_PER_FAMILY)
    rotated = AMINO_ACIDS[group_number:] + AMINO_ACIDS[:group_number]
    expressions = {
        "entry_id": f"'{copy_number:02d}' || entry_id",
        "sequence": f"translate(sequence, '{AMINO_ACIDS}', '{rotated}')",
        "reference": f"reference + {group_number} * 1000000",
    } | {name: f"'{group_number:02d}' || {name}" for name in GROUP_COLUMNS}
    replacements = ", ".join(
        f"{expression} AS {name}" for name, expression in expressions.items() if name in columns
    )
    if not replacements:
        return [] if copy_number else [f"INSERT INTO {table} BY NAME FROM base.{table}"]
    insert = f"INSERT INTO {table} BY NAME SELECT * REPLACE ({replacements}) FROM base.{table}"
    if "entry_id" not in columns:  # one row for each sequence
        is_new = f"{expressions['sequence']} NOT IN (SELECT sequence FROM main.{table})"
        return [] if index_in_group else [f"{insert} WHERE {is_new}"]
    if ion_filter := ION_FILTERS.get(table):
        return [f"{insert} WHERE {ion_filter}", f"{insert} WHERE NOT ({ion_filter})"]
    return [insert]


def time_statistics(database: Path) -> None:
    """Print the CPU and wall seconds of each table, each on a new connection."""
    with connect_read_only(database) as db:
        print(f"{fetch_scalar(db, 'SELECT count(*) FROM sites'):,} sites")
    for table in list_statistics():
        timings = []
        for options in ({}, {"trusted": True}, {"confirmed": True}):
            cpu_start, wall_start = time.process_time(), time.perf_counter()
            with connect_read_only(database) as db:
                query_statistics(db, table, **options).fetchall()
            cpu, wall = time.process_time() - cpu_start, time.perf_counter() - wall_start
            timings.append(f"{next(iter(options), 'all')}: {cpu:.2f} CPU s, {wall:.2f} s")
        print(f"{table:<14}", *timings, sep="   ", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", base, target, *site_count]:
            replicate_survey(Path(base), Path(target), *map(int, site_count))
        case ["stats", database]:
            time_statistics(Path(database))
        case _:
            sys.exit(__doc__)
