"""What other depositions of a protein build at a site. The classifier never sees this evidence.

The work is SQL on temporary tables, so a read-only connection is enough.
"""

from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from survey.sequence.numbering import ReferenceIndex
from survey.store.sql import build_entry_filter, fetch_scalar, quote_literal
from survey.store.tables import to_arrow

if TYPE_CHECKING:
    from survey.features.measure import Measurement
    from survey.features.site_set import SiteSet

MIN_SIMILARITY = 0.7  # Dice's coefficient of two sites' closeness to their anchors
SITES_PER_THREAD = 125_000  # in a batch, for four threads or more; each batch scans the contacts

_PARTNER_COLUMNS = """
    entry_id, site_no, partner_chain, partner_seq_id, partner_residue, partner_atom, symmetry,
    distance
"""
_CHAIN_SCHEMA = pa.schema(
    {
        "entry_id": pa.string(), "chain": pa.string(), "kind": pa.string(), "sequence": pa.string(),
        "seq_ids": pa.list_(pa.int32()), "reference": pa.int32(), "positions": pa.list_(pa.int16()),
    }
)  # fmt: skip
_SUBJECTS = """
    SELECT
        entry_id, site_no, spacegroup, series, count(*) AS anchors,
        arg_min(reference, (distance, position, reference)) AS reference,
        arg_min(kind, (distance, position, reference)) AS kind,
        min(symmetry) FILTER (distance <= 3.5) <> max(symmetry) FILTER (distance <= 3.5)
            IS TRUE AS between_mates
    FROM subject_anchors JOIN {depositions} USING (entry_id)
    GROUP BY ALL
"""
_PANEL_ENTRIES = """
    SELECT DISTINCT p.entry_id
    FROM panels AS p JOIN (SELECT DISTINCT entry_id, reference FROM subjects) AS s USING (reference)
    WHERE p.entry_id <> s.entry_id
"""
# Only a site with two contacts to residues that subjects touch can match a subject.
_NEAR_SUBJECTS = """
    SELECT c.entry_id, site_no FROM panel_contacts AS c
    JOIN (FROM panel_residues SEMI JOIN subject_anchors USING (reference, position)) AS r
        ON c.entry_id = r.entry_id AND partner_chain = r.chain AND partner_seq_id = r.seq_id
    GROUP BY ALL HAVING count(*) >= 2
"""
_COMPARED = """
    WITH counted AS (
        SELECT
            entry_id, site_no, built, count(*)::INTEGER AS series,
            count(*) FILTER (own_series IS NOT TRUE)::INTEGER AS other_series,
            min_by(other_id, (resolution, other_id), 5) AS examples
        FROM votes GROUP BY ALL
    ), listed AS (
        SELECT entry_id, site_no, list(
            {'built': built, 'series': series, 'other_series': other_series, 'examples': examples}
            ORDER BY built = 'empty', series DESC, built
        ) AS votes
        FROM counted GROUP BY ALL
    ), worded AS (
        SELECT *, array_to_string(list_transform(votes, lambda vote: vote.built || CASE vote.series
            WHEN 1 THEN ' once' WHEN 2 THEN ' twice' ELSE concat(' ', vote.series, ' times') END
        ), ', ') AS words
        FROM listed
    )
    SELECT
        entry_id, site_no, reference, votes,
        'in other depositions of this ' || if(kind = 'protein', kind, 'molecule') || ' the site is '
            || regexp_replace(words, ', ([^,]*)$', ' and \\1') AS summary
    FROM subjects LEFT JOIN worded USING (entry_id, site_no)
"""


class HomologMatcher:
    """Compares sites with the depositions in a survey.

    Each comparison fills the temporary tables `votes`, with one row per site and series, and
    `compared`, with their sums for each site.
    """

    def __init__(self, db: DuckDBPyConnection) -> None:
        self._db = db
        db.execute(_read_sql("matching").replace("{min_similarity}", str(MIN_SIMILARITY)))
        self._create_view("chains", "FROM polymers JOIN alignments USING (kind, sequence)")
        self._create_table("depositions", "FROM assign_series('entries')")
        self._create_table("panels", "FROM select_panels('chains', 'depositions')")

    def iterate_batches(self, entries: str) -> Iterator[list[str]]:
        """Yield the ids that the query `entries` gives, with those of one protein together."""
        thread_count = fetch_scalar(self._db, "SELECT current_setting('threads')")
        batch_size = SITES_PER_THREAD * max(thread_count, 4)
        batches = self._db.sql(f"""
            SELECT list(entry_id ORDER BY entry_id) FROM (
                SELECT entry_id, sum(site_count) OVER (ORDER BY reference, entry_id) AS site_total
                FROM entries SEMI JOIN ({entries}) USING (entry_id) LEFT JOIN (
                    SELECT entry_id, arg_min(reference, polymer_no) AS reference
                    FROM chains GROUP BY ALL
                ) USING (entry_id)
            ) GROUP BY site_total // {batch_size} ORDER BY site_total // {batch_size}
        """).fetchall()
        return (entry_ids for (entry_ids,) in batches)

    def compare_stored(self, entry_ids: Sequence[str], sites: str) -> None:
        """Compare the sites of `entry_ids` whose (entry_id, site_no) the query `sites` gives."""
        entry_filter = build_entry_filter(entry_ids)
        self._create_table("subject_chains", f"FROM chains WHERE {entry_filter}")
        partners = _select_partners("all_contacts", entry_filter)
        self._compare_partners(f"{partners} AND (entry_id, site_no) IN ({sites})", "depositions")

    def compare_model(self, measurement: Measurement, site_numbers: Iterable[int]) -> None:
        """Compare the sites `site_numbers` of a model, which need not be in the survey."""
        db, entry = self._db, measurement.entry
        references = ReferenceIndex(db.execute("FROM reference_sequences").fetchall())
        chains = [
            vars(polymer) | alignment._asdict() | {"entry_id": entry["entry_id"]}
            for polymer in measurement.polymers
            if (alignment := references.align(polymer.sequence, polymer.kind))
        ]
        db.register("model_chains", pa.Table.from_pylist(chains, _CHAIN_SCHEMA))
        db.register("model_contacts", to_arrow(measurement.to_site_set().contacts))
        self._create_table("subject_chains", "FROM model_chains")
        self._create_table(
            "model",
            "SELECT $1 AS entry_id, $2::TEXT AS spacegroup, get_laboratory($3::TEXT) AS series",
            [entry["entry_id"], entry["spacegroup"], entry["authors"]],
        )
        partners = f"""
            SELECT {_PARTNER_COLUMNS} FROM (SELECT *, site AS site_no FROM model_contacts), model
            WHERE kind <> 0 AND site_no IN (SELECT unnest({[*map(int, site_numbers)]}::INTEGER[]))
        """
        self._compare_partners(partners, "model")

    def compare_sites(self, sites: SiteSet) -> None:
        """Compare `sites`, which were read from the survey."""
        keys = {
            "entry_id": sites.broadcast_entry_column("entry_id"),
            "site_no": sites.sites["site_no"],
        }
        self._db.register("site_keys", pa.table(keys))
        self.compare_stored(sites.entries["entry_id"].tolist(), "FROM site_keys")

    def _compare_partners(self, partners: str, depositions: str) -> None:
        self._create_table("subject_residues", "FROM select_residues('subject_chains')")
        self._create_view("subject_partners", partners)
        self._create_table(
            "subject_anchors", "FROM find_anchors('subject_partners', 'subject_residues')"
        )
        self._create_table("subjects", _SUBJECTS.format(depositions=depositions))
        panel = build_entry_filter(name for (name,) in self._db.sql(_PANEL_ENTRIES).fetchall())
        self._create_view("panel_chains", f"FROM chains WHERE {panel}")
        self._create_table("panel_residues", "FROM select_residues('panel_chains')")
        self._create_view("panel_contacts", _select_partners("contacts", panel))
        self._create_view(
            "panel_partners",
            f"FROM panel_contacts SEMI JOIN ({_NEAR_SUBJECTS}) USING (entry_id, site_no)",
        )
        self._create_table(
            "panel_anchors",
            "SELECT entry_id, site_no, anchor, closeness "
            "FROM find_anchors('panel_partners', 'panel_residues')",
        )
        self._create_view("panel_sites", f"FROM sites WHERE {panel}")
        self._create_table("votes", _read_sql("votes"))
        self._create_table("compared", _COMPARED)

    def _create_table(self, name: str, query: str, parameters: Sequence[Any] = ()) -> None:
        self._db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}", parameters)

    def _create_view(self, name: str, query: str) -> None:
        self._db.execute(f"CREATE OR REPLACE TEMP VIEW {name} AS {query}")


def find_site_number(db: DuckDBPyConnection, entry_id: str, label: str) -> int | None:
    """Return the `site_no` of the site `label`, as in A/301; of its conformers, the major one."""
    query = """
        SELECT site_no FROM all_sites WHERE entry_id = ? AND ? IN (
            concat(chain, '/', seq_id, icode), concat(chain, '/', seq_id, icode, ':', altloc)
        )
        ORDER BY occupancy DESC, site_no LIMIT 1
    """
    site_no: int | None = fetch_scalar(db, query, [entry_id, label])
    return site_no


def query_votes(db: DuckDBPyConnection, entry_id: str, site_no: int) -> DuckDBPyRelation:
    """Compare one stored site, and return what each other series builds there."""
    site = f"SELECT {quote_literal(entry_id)}, {int(site_no)}"
    HomologMatcher(db).compare_stored([entry_id], site)
    return db.sql("""
        SELECT other_id AS entry_id, built, chain, seq_id, icode, altloc, resolution, own_series
        FROM votes LEFT JOIN panel_sites AS s ON s.entry_id = other_id AND s.site_no = other_no
        ORDER BY count(*) OVER (PARTITION BY built) DESC, built, resolution, other_id
    """)


def fetch_summaries(db: DuckDBPyConnection) -> dict[int, str]:
    """Return the votes in words, by `site_no`, after a comparison of one entry."""
    return dict(db.sql("SELECT site_no, summary FROM compared WHERE summary <> ''").fetchall())


def _read_sql(name: str) -> str:
    return resources.files(__package__).joinpath(f"homolog_{name}.sql").read_text(encoding="utf-8")


def _select_partners(table: str, entry_filter: str) -> str:
    return f"SELECT {_PARTNER_COLUMNS} FROM {table} WHERE {entry_filter} AND kind <> 'solvent'"
