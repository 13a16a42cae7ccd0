"""How right the suspect list is, judged by evidence that is held out from it.

Only curators measure precision itself. The other kinds of evidence miss true ions, so their tables
carry controls that show how often.
"""

import math
from collections.abc import Callable, Iterator
from itertools import batched

import numpy as np
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from survey.assessment.assessment import Assessment, assess_sites
from survey.assessment.columns import Status
from survey.assessment.groups import get_verdict_elements
from survey.classifier.ensemble import Classifier
from survey.density.scattering import get_dispersion, has_own_anomalous_signal
from survey.elements import WATER
from survey.features.site_set import SiteSet
from survey.homologs.grouping import group_sites
from survey.numeric.arrays import Columns, select_rows
from survey.store.names import UnknownNameError
from survey.store.queries import precision as queries
from survey.store.queries.homologs import HomologMatcher
from survey.store.queries.models import get_current_model_id, read_model_file
from survey.store.queries.site_sets import read_entries
from survey.store.queries.suspects import require_predictions
from survey.store.tables import to_arrow

DEFAULT_ENTRY_COUNT = 1000
_BATCH_SIZE = 250  # entries
_MAX_CONTROL_WATER_COUNT = 2500  # in a batch; comparing them all would take most of the time
_ANOMALOUS_COLUMNS = (
    "anomalous_peak", "f_double_prime", "f_double_prime_error", "anomalous_neighbour",
)  # fmt: skip
_MIN_DETECTABLE_ERRORS = 4  # the expected f'' over its standard error


def estimate_precision(
    db: DuckDBPyConnection, evidence: str, entries: int = DEFAULT_ENTRY_COUNT
) -> DuckDBPyRelation:
    """Return how many of the tested sites agree with `evidence`, by element and confidence.

    Args:
        db: A connection to the survey.
        evidence: `homologs`, `anomalous`, `curators` or `recall`.
        entries: The most entries to assess again without that evidence.
    """
    if evidence not in _TESTS:
        raise UnknownNameError(
            f"There is no test {evidence!r}. Choose one of: {', '.join(_TESTS)}."
        )
    require_predictions(db)
    queries.create_trials(db)
    _TESTS[evidence](db, entries)
    return queries.summarize_trials(db)


def _test_by_homologs(db: DuckDBPyConnection, entry_count: int) -> None:
    _collect_votes(db, entry_count, _MAX_CONTROL_WATER_COUNT)
    suspects = queries.fetch_voted_suspects(db)
    # One trial for each site of a protein, or the lysozymes would be most of them.
    leaders = set(group_sites(anchors for _, anchors in suspects))
    queries.add_homolog_trials(db, [suspects[index][0] for index in leaders])


def _test_recall(db: DuckDBPyConnection, entry_count: int) -> None:
    _collect_votes(db, entry_count)
    queries.add_recall_trials(db)


def _test_by_anomalous_signal(db: DuckDBPyConnection, entry_count: int) -> None:
    classifier = _read_current_classifier(db)
    for sites in _read_sample(db, queries.ENTRIES_WITH_ANOMALOUS_DATA, entry_count):
        has_signal = has_own_anomalous_signal(sites.sites)
        error = sites.sites["f_double_prime_error"]
        sites.sites.update(dict.fromkeys(_ANOMALOUS_COLUMNS, np.full(len(sites), np.nan, "f4")))
        rows = _join_findings(assess_sites(sites, classifier))
        is_water, is_listed = rows["deposited"] == WATER, rows["assessment"] == Status.CONTRADICTED
        # Any peak fits an ion that is said to be another ion, so such a site is not tested.
        is_tested = is_listed & (is_water | (rows["verdict"] == WATER))
        is_tested |= rows["assessment"] == Status.SUPPORTED
        claims = np.where(is_water, rows["verdict"], rows["deposited"]).tolist()
        wavelengths = sites.broadcast_entry_column("data_wavelength").tolist()
        expected = np.array(list(map(_get_least_f_double_prime, claims, wavelengths, strict=True)))
        is_tested &= expected >= _MIN_DETECTABLE_ERRORS * error
        is_tested |= is_water & ~is_listed & np.isfinite(error)
        held_out = select_rows(rows | {"has_signal": has_signal}, is_tested)
        queries.add_anomalous_trials(db, to_arrow(held_out))


def _collect_votes(
    db: DuckDBPyConnection, entry_count: int, max_water_count: int | None = None
) -> None:
    """Assess a sample of entries without homologs, then compare their sites with homologs.

    Of each batch's unlisted waters, a random `max_water_count` are compared, or all if it is None.
    """
    classifier, matcher = _read_current_classifier(db), HomologMatcher(db)
    for sites in _read_sample(db, queries.ENTRIES_WITH_HOMOLOGS, entry_count):
        rows = _join_findings(assess_sites(sites, classifier))
        is_compared = (rows["deposited"] != WATER) | (rows["assessment"] == Status.CONTRADICTED)
        waters = np.random.default_rng(0).permutation(np.flatnonzero(~is_compared))
        is_compared[waters[:max_water_count]] = True
        matcher.compare_sites(sites.take(is_compared))
        queries.collect_votes(db, to_arrow(rows))


def _read_current_classifier(db: DuckDBPyConnection) -> Classifier:
    return Classifier.from_bytes(read_model_file(db, get_current_model_id(db) or ""))


def _read_sample(db: DuckDBPyConnection, rows: str, entry_count: int) -> Iterator[SiteSet]:
    for batch in batched(queries.sample_entries(db, rows, entry_count), _BATCH_SIZE, strict=False):
        yield read_entries(db, batch).to_site_set()


def _join_findings(assessment: Assessment) -> Columns:
    """Return each site's key, label and assessment, with any verdict and its confidence."""
    sites, suspects = assessment.predictions, assessment.suspects
    row_by_key = {
        key: row for row, key in enumerate(zip(sites["entry_id"], sites["site_no"], strict=True))
    }
    rows = [row_by_key[key] for key in zip(suspects["entry_id"], suspects["site_no"], strict=True)]
    verdict = np.full(len(row_by_key), None, object)
    verdict[rows] = suspects["verdict"].tolist()
    columns = {name: sites[name] for name in ("entry_id", "site_no", "deposited", "assessment")}
    return columns | {"verdict": verdict, "confidence": sites["error_probability"]}


def _get_least_f_double_prime(verdict: str | None, wavelength: float) -> float:
    """Return the lowest f'' of the elements that `verdict` allows; NaN if there is none."""
    elements = get_verdict_elements(verdict or "") if wavelength > 0 else ()
    return min((get_dispersion(each, wavelength)[1] for each in elements), default=math.nan)


_TESTS: dict[str, Callable[[DuckDBPyConnection, int], None]] = {
    "homologs": _test_by_homologs,
    "anomalous": _test_by_anomalous_signal,
    "curators": lambda db, _: queries.add_curator_trials(db),
    "recall": _test_recall,
}
