"""The server beside other processes that use the same database."""

import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, repeat
from pathlib import Path

import pytest

from survey.server import database_copy
from survey.store.connection import DatabaseBusyError, connect_read_only
from survey.store.lock import acquire_run_lock
from survey.store.sql import fetch_rows
from survey.workflows.release import write_release
from tests.support.depositions import (
    CHLORIDE,
    invoke_command,
    invoke_json_command,
    make_structure,
    store_deposition,
)
from tests.support.range_server import serve_ranges
from tests.support.surveys import hold_database_open, make_model_file
from tests.support.web_server import start_server, wait_until


def read_decisions(database):
    with connect_read_only(database) as db:
        return fetch_rows(db, "SELECT entry_id, decision, label, note FROM decisions ORDER BY ALL")


def list_copies(database):
    return list(database.parent.glob(f"ionsurvey-serve-*/*/{database.name}"))


def test_decisions_survive_a_locked_database_and_a_killed_server(own_survey):
    with hold_database_open(own_survey):
        with start_server(own_survey) as server:
            first, second, *others = server.get_json("api/suspects")
            assert server.post_decision(first, "confirmed", note="β").status_code == 200
            assert server.post_decision(second, "rejected").status_code == 200
            assert server.post_decision(second, "open").status_code == 200
            assert len(server.get_json("api/suspects")) == len(others) + 1
            server.process.kill()
        assert len(list_copies(own_survey)) == 1
    with start_server(own_survey) as server:
        assert len(server.get_json("api/suspects")) == len(others) + 1
        wait_until(lambda: read_decisions(own_survey))
        assert server.get_json("api/suspects") == invoke_json_command(own_survey, "suspects")
    assert read_decisions(own_survey) == [
        {"entry_id": "5aaa", "decision": "confirmed", "label": "Cl", "note": "β"}
    ]
    assert server.process.returncode == 0 and not list(own_survey.parent.glob("ionsurvey-serve-*"))


def test_full_disk_refuses_writes_and_keeps_serving(own_survey):
    with start_server(own_survey) as server:
        suspects = server.get_json("api/suspects")
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (10, limits[1]))
        for response in (
            server.post_decision(suspects[0], "rejected"),
            server.post("api/check", files={"model": ("model.cif", make_model_file(0))}),
        ):
            assert response.status_code == 507 and "cannot write" in response.text
        assert server.get_json("api/suspects") == suspects
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        assert server.post_decision(suspects[0], "confirmed").status_code == 200
    assert [row["decision"] for row in read_decisions(own_survey)] == ["confirmed"]


def test_remote_release_is_served_through_failures_of_its_host(database, tmp_path):
    write_release(database, tmp_path / "release")
    expected = invoke_json_command(database, "suspects")
    with serve_ranges(tmp_path / "release") as host:
        host.faults = cycle([503, "truncate", None, None])
        with start_server(host.url) as server:
            assert server.get_json("api/suspects") == expected
            host.faults = repeat(503)
            assert server.get("api/entries/9zzz").status_code == 503
            host.faults = iter(())
            assert server.get("api/entries/9zzz").status_code == 200


def test_server_answers_during_a_job_and_shows_its_results_afterwards(own_survey, tmp_path):
    with start_server(own_survey) as server, ThreadPoolExecutor(1) as executor:
        suspects = server.get_json("api/suspects")
        (first_copy,) = list_copies(own_survey)

        # Decisions from the page and from a file both show, and need no new copy.
        assert server.post_decision(suspects[0], "rejected").status_code == 200
        decisions_path = tmp_path / "decisions.csv"
        decisions_path.write_text("entry_id,chain,seq_id,decision\n9zzz,A,303,confirmed\n")
        invoke_command(own_survey, "decisions", decisions_path)
        wait_until(lambda: len(server.get_json("api/suspects")) == len(suspects) - 2)
        assert list_copies(own_survey) == [first_copy]

        def poll_until_new_entry():
            while server.get("api/entries/7new").status_code == 404:
                server.get_json("pages/site", entry_id="1e10", site_no=9)

        with acquire_run_lock(own_survey):
            assert server.get_json("api/status")["running"]
            polling = executor.submit(poll_until_new_entry)
            structure = make_structure({CHLORIDE: "water"})
            store_deposition(own_survey, "7new", structure, {CHLORIDE: ("Cl", 0.7)})
            assert server.post_decision(suspects[-1], "confirmed").status_code == 200
            assert not polling.done()
        polling.result(60)
        assert len(server.get_json("api/suspects")) == len(suspects) - 2
        assert len(read_decisions(own_survey)) == 3
        wait_until(lambda: not first_copy.exists())


def test_copy_is_refused_if_the_file_changes_meanwhile(own_survey, tmp_path, monkeypatch):
    def copy_during_a_write(source, target):
        Path(f"{own_survey}.wal").write_bytes(b"a commit")

    monkeypatch.setattr(shutil, "copyfile", copy_during_a_write)
    with pytest.raises(DatabaseBusyError, match="changed while"):
        database_copy.copy_database(own_survey, tmp_path / "copy.duckdb")


def test_release_is_served_read_only(database, tmp_path, tab):
    write_release(database, tmp_path / "release")
    with start_server((tmp_path / "release").as_uri(), "upload_limits=UploadLimits(0)") as server:
        suspects = server.get_json("api/suspects", element="Cl")
        assert suspects == invoke_json_command(database, "suspects", "--element", "Cl")
        assert server.post_decision(suspects[0], "confirmed").status_code == 403
        assert server.post("api/check").status_code == 404
        tab.open_page(server.url, "#entry/1e10")
        tab.click_link("#entry-view .site-link")
        assert tab.get_text("#conditions") == "1M KCL"
        assert "Record a decision" not in tab.get_text()
