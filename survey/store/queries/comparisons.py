"""The stored comparisons of sites with homologs.

The functions that find, select and collect use the temporary tables of a `HomologMatcher`.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from survey.store.sql import build_entry_filter, fetch_scalar
from survey.store.tables import insert_rows

STALE_ENTRIES = "SELECT entry_id FROM stale"

_MAX_THREAD_COUNT, _MEGABYTES_PER_THREAD = 16, 250
_CURRENT_MODEL = "model_id = (SELECT model_id FROM models WHERE is_current)"
_BASES = f"""
    CREATE TEMP TABLE bases AS
    WITH versions AS (
        SELECT entry_id, conditions, density_fingerprint, density_version,
            entry_version(model_fingerprint, chemistry_version) AS version
        FROM entries WHERE status = 'ok'
    ), panel_states AS (
        SELECT reference,
            bit_xor(md5_number_lower(concat(entry_id, version, series, resolution))) AS state
        FROM panels JOIN versions USING (entry_id) GROUP BY ALL
    ), homolog_states AS (
        SELECT entry_id, list_sort(list(DISTINCT state)) AS states
        FROM chains JOIN panel_states USING (reference) GROUP BY ALL
    ), scorings AS (
        SELECT entry_id, concat(model_id, version) AS scoring
        FROM scored_entries WHERE {_CURRENT_MODEL}
    )
    SELECT entry_id, conditions, version, md5(
        concat_ws(' ', version, density_fingerprint, density_version, series, states, scoring)
    ) AS basis
    FROM versions JOIN depositions USING (entry_id)
    LEFT JOIN homolog_states USING (entry_id) LEFT JOIN scorings USING (entry_id);

    CREATE TEMP TABLE stale AS FROM bases ANTI JOIN corroborated_entries USING (entry_id, basis);
    CREATE TEMP TABLE outdated AS
        SELECT entry_id FROM corroborated_entries ANTI JOIN bases USING (entry_id, basis);
    CREATE TEMP TABLE collected AS FROM site_comparisons LIMIT 0;
"""


def limit_resources(db: DuckDBPyConnection) -> None:
    """Bound the driver's memory. DuckDB spills past the limit, but each thread needs its share."""
    thread_count = min(fetch_scalar(db, "SELECT current_setting('threads')"), _MAX_THREAD_COUNT)
    megabytes = _MEGABYTES_PER_THREAD * max(thread_count, 4)
    db.execute(f"SET memory_limit = '{megabytes}MB'; SET threads = {thread_count}")


def find_stale_entries(db: DuckDBPyConnection) -> tuple[int, int]:
    """Return the numbers of entries to compare, and of entries with an outdated comparison."""
    db.execute(_BASES)
    return fetch_scalar(db, "SELECT count(*) FROM stale"), fetch_scalar(
        db, "SELECT count(*) FROM outdated"
    )


def select_candidates(
    db: DuckDBPyConnection, entry_ids: Sequence[str], max_water_probability: float
) -> str:
    """Select the sites of `entry_ids` that homologs could speak to, and return a query for them.

    They are the ions, peaks and suspects, the copies of ions, and the waters whose `p_water` is
    below `max_water_probability`.
    """
    entry_filter = build_entry_filter(entry_ids)
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE candidates AS
        SELECT entry_id, chain, seq_id, icode, altloc, site_no, deposited, x, y, z
        FROM all_sites WHERE {entry_filter} AND (
            deposited <> 'water' OR copy_group IS NOT NULL OR (entry_id, site_no) IN (
                SELECT entry_id, site_no FROM model_predictions
                WHERE {entry_filter} AND {_CURRENT_MODEL}
                    AND (p_water < {max_water_probability}::FLOAT OR assessment = 'contradicted')
            )
        )
    """)
    return "SELECT entry_id, site_no FROM candidates"


def collect_batch(db: DuckDBPyConnection) -> None:
    """Keep the comparisons of the current candidates."""
    db.execute("""
        INSERT INTO collected BY NAME
        FROM candidates LEFT JOIN compared USING (entry_id, site_no)
        LEFT JOIN (
            SELECT entry_id, site_no,
                list_sort(list({'anchor': anchor, 'closeness': closeness})) AS anchors
            FROM subject_anchors GROUP BY ALL
        ) USING (entry_id, site_no)
    """)


def fetch_collected(db: DuckDBPyConnection) -> tuple[pa.Table, pa.Table, pa.Table]:
    """Return the outdated entries, the compared entries with their conditions, and their sites."""
    entries = """
        FROM stale LEFT JOIN (
            SELECT entry_id, bit_xor(md5_number_lower(concat(site_no, built, '/', other_series)))
                AS votes_hash
            FROM (SELECT entry_id, site_no, unnest(votes, max_depth := 2) FROM collected)
            WHERE other_series > 0 GROUP BY ALL
        ) USING (entry_id)
    """
    return (
        db.sql("FROM outdated").to_arrow_table(),
        db.sql(entries).to_arrow_table(),
        db.sql("FROM collected ORDER BY entry_id, site_no").to_arrow_table(),
    )


def replace_comparisons(
    db: DuckDBPyConnection, outdated: pa.Table, entries: pa.Table, sites: pa.Table
) -> None:
    """Delete the rows of the `outdated` entries, and insert `entries` and `sites`."""
    entry_filter = build_entry_filter(outdated["entry_id"].to_pylist())
    db.execute(f"""
        UPDATE site_comparisons SET site_group = NULL
        WHERE site_group IS NOT NULL AND site_group IN (
            SELECT site_group FROM site_comparisons WHERE {entry_filter}
        );
        DELETE FROM corroborated_entries WHERE {entry_filter};
        DELETE FROM site_comparisons WHERE {entry_filter};
    """)
    insert_rows(db, "corroborated_entries", entries)
    insert_rows(db, "site_comparisons", sites)


def fetch_suspects_to_group(db: DuckDBPyConnection) -> pa.Table:
    """Return the suspects, with their anchors, of each reference that has an ungrouped one."""
    return db.sql("""
        WITH anchored AS NOT MATERIALIZED (
            FROM site_comparisons SEMI JOIN flagged_sites USING (entry_id, site_no)
            WHERE reference IS NOT NULL
        )
        SELECT
            entry_id, site_no, concat(entry_id, '#', site_no) AS name,
            list_transform(s.anchors, lambda item: item.anchor) AS anchors,
            list_transform(s.anchors, lambda item: item.closeness) AS closeness
        FROM anchored AS s
        WHERE reference IN (SELECT reference FROM anchored WHERE site_group IS NULL)
        ORDER BY entry_id, site_no
    """).to_arrow_table()


def set_site_groups(db: DuckDBPyConnection, groups: pa.Table) -> None:
    """Store the `site_group` of each (entry_id, site_no) in `groups`."""
    db.register("groups", groups)
    db.execute("""
        UPDATE site_comparisons AS s SET site_group = g.site_group FROM groups AS g
        WHERE s.entry_id = g.entry_id AND s.site_no = g.site_no
            AND s.site_group IS DISTINCT FROM g.site_group
    """)


def fetch_references(db: DuckDBPyConnection) -> list[tuple[int, str, str]]:
    """Return the number, kind and sequence of each reference."""
    return db.sql("FROM reference_sequences").fetchall()


def fetch_unaligned_sequences(db: DuckDBPyConnection) -> list[tuple[str, str]]:
    """Return each (kind, sequence) that has no alignment, the most often deposited first."""
    return db.sql("""
        SELECT kind, sequence FROM polymers ANTI JOIN alignments USING (kind, sequence)
        WHERE sequence <> ''
        GROUP BY kind, sequence
        ORDER BY count(DISTINCT entry_id) DESC, length(sequence) DESC, sequence, kind
    """).fetchall()


def store_alignments(
    db: DuckDBPyConnection, alignments: list[dict[str, Any]], references: list[dict[str, Any]]
) -> None:
    """Insert the rows `alignments`, and the new `references`."""
    insert_rows(db, "alignments", pa.Table.from_pylist(alignments))
    if references:
        insert_rows(db, "reference_sequences", pa.Table.from_pylist(references))
