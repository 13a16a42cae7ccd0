import gemmi

from survey.homologs.grouping import group_sites
from survey.homologs.update import update_homologs
from survey.store.connection import begin_transaction
from survey.store.merge import retire_entries
from survey.store.queries import homologs
from tests.support.depositions import (
    CHLORIDE,
    ZINC,
    invoke_json_command,
    make_structure,
    store_deposition,
)

SUMMARY_PREFIX = "in other depositions of this protein the site is"


def get_examples(database, entry_id, seq_id):
    query = f"FROM homologs WHERE entry_id = '{entry_id}' AND seq_id = {seq_id}"
    return {row["built"]: row["examples"] for row in invoke_json_command(database, "sql", query)}


def test_each_series_votes_once_whatever_its_residue_numbers(homolog_survey):
    assert get_examples(homolog_survey, "1e10", CHLORIDE) == {
        "Cl": ["2aaa", "4aaa", "3aaa"], "water": ["5aaa"], "empty": ["6aaa"],
    }  # fmt: skip


def test_entry_is_not_its_own_homolog(homolog_survey):
    assert get_examples(homolog_survey, "9zzz", ZINC) == {}
    assert get_examples(homolog_survey, "5aaa", ZINC + 20).keys() == {"Zn"}


def test_suspects_give_homologs_and_conditions_as_reasons(homolog_survey):
    chloride, sodium = invoke_json_command(homolog_survey, "suspects", "--entry", "1E10")
    assert chloride["reasons"] == (
        f"it looks so; {SUMMARY_PREFIX} Cl 3 times, water once and empty once; "
        "the crystallization conditions name Cl"
    )
    assert sodium["reasons"].endswith("Na 5 times; the crystallization conditions name no Na")
    assert (chloride["in_conditions"], sodium["in_conditions"]) == (True, False)


def test_homologs_command_accepts_any_site(homolog_survey):
    rows = invoke_json_command(homolog_survey, "homologs", "3aaa", "A/1302")
    assert [(row["entry_id"], row["built"], row["seq_id"]) for row in rows] == [
        ("2aaa", "Cl", 302), ("4aaa", "Cl", 309), ("1e10", "water", 302), ("5aaa", "water", 322),
        ("6aaa", "empty", None),
    ]  # fmt: skip


def test_mutated_ligand_is_no_evidence_of_an_empty_site(own_survey):
    query = f"FROM contacts WHERE entry_id = '2aaa' AND seq_id = {ZINC} AND is_ligand"
    ligand = next(
        row for row in invoke_json_command(own_survey, "sql", query) if row["partner_atom"] != "O"
    )
    mutant = make_structure({ZINC: None})
    residue = mutant[0]["A"][str(ligand["partner_seq_id"])][0]
    residue.trim_to_alanine()
    residue.name = "ALA"
    store_deposition(own_survey, "7aaa", mutant)
    store_deposition(own_survey, "7bbb", make_structure({ZINC: None}))
    update_homologs(own_survey)
    assert get_examples(own_survey, "2aaa", ZINC)["empty"] == ["7bbb"]


def test_matching_ignores_insertion_codes_and_origin(own_survey):
    structure = make_structure()
    for residue in structure[0]["A"].get_polymer():
        residue.seqid = gemmi.SeqId(residue.seqid.num // 2, " A"[residue.seqid.num % 2])
    shift = structure.cell.orthogonalize(gemmi.Fractional(1, 0, 0))
    structure[0].transform_pos_and_adp(gemmi.Transform(gemmi.Mat33(), shift))
    store_deposition(own_survey, "7aaa", structure)
    update_homologs(own_survey)
    assert get_examples(own_survey, "7aaa", ZINC).keys() == {"Zn", "Mg"}
    assert "7aaa" in get_examples(own_survey, "1e10", CHLORIDE)["Cl"]


def test_unique_keeps_the_most_confident_row_of_a_site(homolog_survey):
    rows = invoke_json_command(homolog_survey, "suspects", "--unique", "--order", "confidence")
    assert [(row["entry_id"], row["seq_id"], row["flagged_entries"]) for row in rows] == [
        ("5aaa", 322, 2), ("9zzz", 303, 1), ("1e10", 301, 1), ("5aaa", 323, 1),
    ]  # fmt: skip


def test_update_homologs_compares_only_affected_entries(own_survey):
    assert update_homologs(own_survey) == 0
    store_deposition(own_survey, "9yyy", make_structure(seed=1))
    assert update_homologs(own_survey) == 2
    assert get_examples(own_survey, "9zzz", ZINC) == {"Zn": ["9yyy"]}
    with begin_transaction(own_survey) as db:
        retire_entries(db, {"9yyy": "withdrawn"})
    assert update_homologs(own_survey) == 1
    assert invoke_json_command(own_survey, "sql", "FROM homologs WHERE entry_id LIKE '9%'") == []


def test_suspects_omit_homologs_of_an_outdated_version(own_survey):
    store_deposition(own_survey, "5aaa", make_structure({301: None}), {CHLORIDE: ("water", 0.7)})
    assert (
        invoke_json_command(own_survey, "suspects", "--entry", "5aaa")[0]["reasons"]
        == "it looks so"
    )


def test_update_homologs_is_independent_of_batch_size(own_survey, homolog_survey, monkeypatch):
    with begin_transaction(own_survey) as db:
        db.execute("DELETE FROM corroborated_entries; DELETE FROM site_comparisons")
    monkeypatch.setattr(homologs, "SITES_PER_THREAD", 1)
    update_homologs(own_survey)
    query = "FROM site_comparisons ORDER BY entry_id, site_no"
    assert invoke_json_command(own_survey, "sql", query) == invoke_json_command(
        homolog_survey, "sql", query
    )


def test_homologs_match_chloride_and_sodium_of_real_lysozymes(shared, tmp_path):
    """4axt has a water at Tyr23 and Asn113, and 1h87 one in the loop from Ser60 to Arg73."""
    database, archive = tmp_path / "survey.duckdb", shared / "corpus/archive"
    for entry_id in ("4axt", "1h87", "1qio", "8rny", "6ro3"):
        path = next(archive.glob(f"data/structures/divided/[mp]*/*/*{entry_id}.*"))
        store_deposition(database, entry_id, gemmi.read_structure(str(path)))
    update_homologs(database)
    chloride = invoke_json_command(database, "homologs", "4axt", "A/2048")
    assert {row["entry_id"]: (row["built"], row["seq_id"]) for row in chloride} == {
        "1h87": ("Cl", 286), "1qio": ("Cl", 131), "8rny": ("Cl", 203), "6ro3": ("Cl", 201),
    }  # fmt: skip
    sodium = invoke_json_command(database, "homologs", "1h87", "A/2077")
    assert ("1qio", "Na", 130) in [(row["entry_id"], row["built"], row["seq_id"]) for row in sodium]


def test_group_sites_joins_similar_sites_only():
    metal, its_water = {1: 2.0, 2: 2.0, 3: 1.9}, {1: 0.5, 2: 0.4, 4: 1.4}
    sites = [metal, its_water, {1: 1.9, 2: 2.1}, {3: 1.9, 5: 0.1}, its_water | {6: 0.2}]
    assert group_sites(sites) == [0, 1, 0, 3, 1]
