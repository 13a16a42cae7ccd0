"""Bring predictions up to date, and make a new model current once it has scored every entry."""

from pathlib import Path

from duckdb import DuckDBPyConnection

from survey.errors import SurveyError
from survey.execution.cluster import Cluster
from survey.execution.stages import log_stage
from survey.execution.version import PACKAGE_VERSION
from survey.store.connection import DatabaseError, begin_transaction, connect_read_only
from survey.store.queries import models, predictions
from survey.store.writer import lock_for_update


class IncompleteModelError(SurveyError):
    """A new model has failed on entries that the current one has scored."""


def update_predictions(
    database: Path, cluster: Cluster | None = None, *, again: bool = False
) -> int:
    """Score the stale entries with the pending, current or shipped model, and make it current.

    The comparison with homologs and the prediction of locations follow.

    Args:
        database: The survey.
        cluster: The workers, which start only if there is much to score.
        again: Whether to score every entry, stale or not.

    Returns:
        The number of entries that were scored.
    """
    # Imported here, so that `status` loads neither NumPy nor numba.
    from survey.classifier.ensemble import Classifier
    from survey.homologs.update import group_suspects, update_homologs
    from survey.workflows.locate import predict_locations
    from survey.workflows.scoring import revise_entries, score_entries

    with connect_read_only(database) as db:
        if not predictions.count_entries(db):
            raise DatabaseError(f"{database} has no entries. Add some with `ionsurvey run SOURCE`.")
    with lock_for_update(database), cluster or Cluster() as cluster:
        model_id = _select_model(database)
        with connect_read_only(database) as db:
            stale = find_stale_entries(db, None if again else model_id)
            model_file = models.read_model_file(db, model_id)
            is_switching = model_id != models.get_current_model_id(db)

        def load_classifier() -> Classifier:
            classifier = Classifier.from_bytes(model_file)
            classifier.require_versions()
            return classifier

        if stale:
            with log_stage("score"):
                score_entries(stale, load_classifier(), database, cluster)
        if is_switching:
            _switch_model(database, model_id)
        with log_stage("homologs"):
            update_homologs(database)
        with connect_read_only(database) as db:
            revised = predictions.find_entries_to_revise(db, model_id)
        if revised:
            with log_stage("revise"):
                revise_entries(revised, load_classifier(), database, cluster)
        group_suspects(database)
        with log_stage("locations"):
            predict_locations(database, cluster)
    return len(stale)


def find_stale_entries(db: DuckDBPyConnection, model_id: str | None) -> dict[str, int]:
    """Return the site count of each entry that this release has not scored with `model_id`."""
    return predictions.find_unscored_entries(db, model_id, PACKAGE_VERSION)


def _select_model(database: Path) -> str:
    """Return the model to score with. A survey that uses the shipped one follows each release."""
    from survey.classifier.ensemble import load_shipped_classifier
    from survey.workflows.models import store_classifier

    with connect_read_only(database) as db:
        selected = predictions.fetch_selected_model(db)
    if selected and selected["origin"] != models.ModelOrigin.SHIPPED:
        return str(selected["model_id"])
    shipped = load_shipped_classifier()
    if not selected or selected["model_id"] != shipped.model_id:
        with begin_transaction(database) as db:
            store_classifier(db, shipped, models.ModelOrigin.SHIPPED, pending=True)
    return shipped.model_id


def _switch_model(database: Path, model_id: str) -> None:
    """Make `model_id` current, unless an entry would lose its predictions by that.

    The shipped model is the fallback for every other, so it is never held back.
    """
    from survey.classifier.ensemble import load_shipped_classifier

    is_shipped = model_id == load_shipped_classifier().model_id
    with begin_transaction(database) as db:
        current_id = models.get_current_model_id(db)
        lost = [] if is_shipped else models.list_entries_lost_by_switch(db, model_id)
        models.set_current_model(db, current_id if current_id and lost else model_id)
    if lost:
        raise IncompleteModelError(
            f"Model {model_id} could not score {len(lost)} entries, such as {lost[0]}, so model "
            f"{current_id} stays current. Run again to go on with that one."
        )
