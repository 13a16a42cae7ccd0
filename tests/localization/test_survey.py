import numpy as np
import pytest

from survey.execution.cluster import Cluster
from survey.localization.taxonomy import is_eukaryote
from survey.sequence.residues import AMINO_ACIDS
from survey.store.connection import (
    begin_transaction,
    connect_read_only,
    initialize_database,
)
from survey.store.queries.statistics import build_statistics_query, get_statistics_notes
from survey.store.sql import fetch_rows
from survey.workflows import locate
from survey.workflows.locate import predict_locations
from tests.support.surveys import query_rows

PROTEIN = "".join(np.random.default_rng(0).choice(list(AMINO_ACIDS), 120))


@pytest.mark.parametrize(
    ("organism", "taxonomy_id", "expected"),
    [
        (None, 9606, True),
        ("Plasmodium falciparum 3D7", 36329, True),
        ("SACCHAROMYCES CEREVISIAE", None, True),
        ("Homo sapiens", 999_999_999, True),
        ("Homo sapiens", 32630, False),  # the id of synthetic constructs
        ("Escherichia coli", 562, False),
        ("Pyrococcus furiosus", 2261, False),
        ("Bacillus subtilis", None, False),  # Bacillus is also a stick insect
        ("Drosophila C virus", None, False),
        ("Human immunodeficiency virus 1", 11676, False),
        ("unidentified", None, False),
        (None, None, False),
    ],
)
def test_eukaryotes(organism, taxonomy_id, expected):
    assert is_eukaryote(organism, taxonomy_id) is expected


def insert_row(db, table, **row):
    placeholders = ", ".join("?" * len(row))
    db.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({placeholders})", list(row.values())
    )


@pytest.fixture
def database(tmp_path):
    """Two entries of one complex: a human protein, a bacterial one, a peptide and DNA."""
    chains = {
        "A": ("protein", PROTEIN, 9606),
        "B": ("protein", PROTEIN, 562),
        "C": ("protein", PROTEIN[:9], 9606),
        "D": ("nucleic", "ACGT" * 10, 9606),
    }
    # Element, exposure, occupancy, and the partners' chains and numbers from the nearest on.
    sites = [
        ("Zn", 0.1, 1, [("B", 900), ("A", 1)]),  # residue 900 is a ligand, so A holds this one
        ("Cl", 0.5, 1, [("A", 1), ("B", 1)]),
        ("Na", 0.1, 1, [("B", 1), ("A", 1)]),
        ("Ca", 0.1, 0.4, [("A", 1)]),
    ]
    initialize_database(path := tmp_path / "survey.duckdb")
    with begin_transaction(path) as db:
        for entry_id, resolution in [("1abc", 1.4), ("2abc", 1.8)]:
            key = {"entry_id": entry_id}
            insert_row(db, "entries", **key, source="s", status="ok", resolution=resolution,
                family="1abc", sequence_group="1abc")  # fmt: skip
            for chain, (kind, sequence, taxon) in chains.items():
                insert_row(db, "polymers", **key, chain=chain, kind=kind, sequence=sequence,
                    seq_ids=[1], taxonomy_id=taxon)  # fmt: skip
            for site_no, (element, exposure, occupancy, partners) in enumerate(sites):
                insert_row(db, "sites", **key, site_no=site_no, altloc="", deposited=element,
                    exposure=exposure, occupancy=occupancy, site_symmetry=1, b_iso=20,
                    b_around=20)  # fmt: skip
                for rank, (chain, number) in enumerate(partners):
                    insert_row(db, "contacts", **key, site_no=site_no, contact_no=rank,
                        kind="amide_o", of_ion=True,
                        partner_chain=chain, partner_seq_id=number)  # fmt: skip
    return path


def list_located_chains(database):
    with connect_read_only(database) as db:
        return db.sql("SELECT entry_id, chain FROM locations ORDER BY ALL").fetchall()


def test_only_new_eukaryotic_proteins_are_predicted(database):
    assert [predict_locations(database), predict_locations(database)] == [2, 0]
    assert list_located_chains(database) == [("1abc", "A"), ("2abc", "A")]

    with begin_transaction(database) as db:
        db.execute("UPDATE polymers SET sequence = reverse(sequence) WHERE entry_id = '2abc'")
    assert list_located_chains(database) == [("1abc", "A")]
    assert predict_locations(database) == 2

    with begin_transaction(database) as db:
        db.execute("UPDATE sequence_locations SET version = ''; UPDATE organisms SET version = ''")
    assert predict_locations(database) == 4
    assert list_located_chains(database) == [("1abc", "A"), ("2abc", "A")]


def test_locations_on_workers_equal_those_of_the_driver(database, threaded_client, monkeypatch):
    predict_locations(database)
    query = "FROM locations ORDER BY ALL"
    expected = query_rows(database, query)
    with begin_transaction(database) as db:
        db.execute("DELETE FROM sequence_locations")
    monkeypatch.setattr(locate, "_SEQUENCES_PER_TASK", 1)
    monkeypatch.setattr(locate, "_MIN_CLUSTER_SEQUENCE_COUNT", 1)
    with Cluster(client=threaded_client) as cluster:
        predict_locations(database, cluster)
    assert query_rows(database, query) == expected != []


def test_compartments_count_trusted_sites_once(database):
    predict_locations(database)
    with connect_read_only(database) as db:
        table = fetch_rows(db, build_statistics_query("compartments"))
    counts = [(row["element"], row["burial"], row["sites"]) for row in table]
    assert counts == [("Cl", "surface", 1), ("Zn", "buried", 1)]
    assert all(
        word in " ".join(get_statistics_notes("compartments")) for word in ("55%", "physiological")
    )
