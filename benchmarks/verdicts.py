"""Check a whole survey's verdicts: invariants, the gain from context, and calibration.

    python -m benchmarks.verdicts SURVEY.duckdb

It exits with status 1 if an invariant fails.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
from scipy.special import expit, logsumexp
from scipy.stats import binomtest

from survey.assessment.columns import Term
from survey.assessment.context import (
    EMPTY,
    Context,
    build_condition_features,
    build_homolog_features,
)
from survey.assessment.estimation import EvidenceSample, fit_context_weights
from survey.assessment.groups import GROUP_INDICES, IS_ION
from survey.assessment.parameters import AssessmentParameters
from survey.assessment.posterior import compute_posterior
from survey.classifier.ensemble import Classifier
from survey.elements import CLASSES, TRANSITION_METALS
from survey.features.site_set import SiteSet
from survey.numeric.arrays import BoolArray, FloatArray, IntArray
from survey.store.connection import connect_read_only
from survey.store.sql import build_in_filter, fetch_scalar
from survey.workflows.estimate import build_sample, read_candidates
from survey.workflows.models import load_classifier

_SUPPORTED = """
    FROM sites JOIN predictions USING (entry_id, site_no, deposited) JOIN entries USING (entry_id)
    WHERE assessment = 'supported'
"""
INVARIANTS = {
    "supported Mg, Ca or transition metal without a ligand": f"""
        {_SUPPORTED} AND coordination_number = 0
            AND {build_in_filter("deposited", ("Mg", "Ca", *TRANSITION_METALS))}
    """,
    "supported water with five oxygens at 2.25 to 2.55 Å": f"""
        {_SUPPORTED} AND deposited = 'water' AND (entry_id, site_no) IN (
            SELECT entry_id, site_no FROM contacts
            WHERE partner_element = 'O' AND distance BETWEEN 2.245 AND 2.555
            GROUP BY ALL HAVING count(*) >= 5
        )
    """,
    "supported water with 14 electrons, four errors above water": f"""
        {_SUPPORTED} AND deposited = 'water' AND electrons >= 14
            AND electrons - 4 * electrons_error >= least(water_electrons, 8)
    """,
    "supported water with a 6 sigma anomalous peak": f"""
        {_SUPPORTED} AND deposited = 'water' AND anomalous_peak >= 6
    """,
    "site called water at three errors above 10 electrons": """
        FROM sites JOIN predictions USING (entry_id, site_no, deposited)
        LEFT JOIN flagged_sites USING (entry_id, site_no, deposited)
        WHERE electrons - 3 * electrons_error >= 10
            AND (verdict = 'water' OR (deposited = 'water' AND assessment = 'supported'))
    """,
    "verdict_probability above confidence": """
        FROM flagged_sites WHERE verdict_probability > confidence + 1e-4
    """,
}
_FLAG_RATE, _RESOLUTION, _FOLD_COUNT = 4e-4, 2.0, 5
_BANDS = ((0.02, 0.1), (0.1, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1.01))
_CHLORIDE = CLASSES.index("Cl")


def count_violations(database: Path) -> dict[str, int]:
    """Return how many sites break each of INVARIANTS."""
    with connect_read_only(database) as db:
        return {
            name: fetch_scalar(db, f"SELECT count(*) {rows}") for name, rows in INVARIANTS.items()
        }


def format_rate(outcomes: BoolArray) -> str:
    """Return the share of true `outcomes`, with Wilson's 95% interval."""
    if not len(outcomes):
        return "none"
    low, high = binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci(method="wilson")
    return f"{outcomes.mean():.0%} ({low:.0%} to {high:.0%}, n={len(outcomes)})"


def measure_context_gain(
    sites: SiteSet, sample: EvidenceSample, class_prior: FloatArray, water_count: int
) -> None:
    """Print the recall of Cl with each entry's labels hidden, cross-validated by family.

    As in `evaluate`, a site's score is its odds of Cl, and the threshold flags _FLAG_RATE of the
    `water_count` waters in the entries that hold Cl and are at _RESOLUTION or better.
    """
    log_prior = np.log(class_prior / class_prior[0])
    families = sites.broadcast_entry_column("family")
    folds = np.array([zlib.crc32(name.encode()) % _FOLD_COUNT for name in families])
    blind = log_prior + sample.coordinates + sample.scattering
    homologs = build_homolog_features(sample.context.votes * sample.is_compared[:, np.newaxis])
    conditions, informed = build_condition_features(sample.context), blind.copy()
    for fold in range(_FOLD_COUNT):
        fitted = fit_context_weights(sample, log_prior, sample.is_compared & (folds != fold))
        rows = folds == fold
        informed[rows] += np.einsum(
            "scf,cf->sc", homologs[rows], fitted.homolog_weights[GROUP_INDICES]
        )
        informed[rows] += (conditions[rows] * fitted.condition_log_odds).sum(axis=1)
    is_resolved = sites.broadcast_entry_column("resolution") <= _RESOLUTION
    is_chloride = is_resolved & (sample.labels == _CHLORIDE)
    is_resolved &= np.isin(sites.sites["entry"], sites.sites["entry"][is_chloride])
    has_series = sample.context.votes[:, :EMPTY].sum(axis=1) >= 3
    for name, scores in (("label-blind", blind), ("with homologs and conditions", informed)):
        log_odds = scores[:, _CHLORIDE] - scores[:, 0]
        waters = np.sort(log_odds[is_resolved & (sample.labels == 0)])
        is_found = log_odds > waters[-round(_FLAG_RATE * water_count) - 1]
        print(
            f"Cl recall, {name}: {format_rate(is_found[is_chloride])}; "
            f"with three or more other series: {format_rate(is_found[is_chloride & has_series])}"
        )


def measure_calibration(sites: SiteSet, votes: IntArray, classifier: Classifier) -> None:
    """Print how often each kind of evidence says `ion`, by the confidence without it."""
    blind = classifier.compute_log_probabilities(sites, np.ones(len(sites), np.bool_))
    context, parameters = (
        Context.from_sites(sites, votes),
        AssessmentParameters(**classifier.assessment),
    )
    terms = compute_posterior(sites, blind, classifier.prior, context, parameters).terms
    deposited = sites.sites["deposited"]
    is_water, is_ion = deposited == "water", np.isin(deposited, np.array(CLASSES)[IS_ION])
    series = votes[:, :EMPTY].sum(axis=1)
    chain_counts = sites.broadcast_entry_column("chain_count")
    scattering = (blind.count + blind.anomalous)[:, _CHLORIDE]
    tests = {
        "another series builds an ion": ((Term.HOMOLOGS,), series > 0, series > votes[:, 0]),
        "another copy is an ion": (
            (Term.COPIES,),
            chain_counts > 1,
            context.copies[:, 1:].any(axis=1),
        ),
        "scattering favors Cl over water tenfold": (
            (Term.ELECTRONS, Term.ANOMALOUS),
            blind.has_data,
            scattering > np.log(10),
        ),
        "the anomalous peak is 3 sigma": (
            (Term.ANOMALOUS,),
            np.isfinite(sites.sites["anomalous_peak"]),
            sites.sites["anomalous_peak"] >= 3,
        ),
    }
    for name, (held_out, is_tested, agrees) in tests.items():
        scores = sum(values for term, values in terms.items() if term not in held_out)
        ion = expit(logsumexp(scores[:, IS_ION], axis=1) - scores[:, 0])
        print(f"{name}; supported ions: {format_rate(agrees[is_tested & is_ion & (ion > 0.95)])}")
        for low, high in _BANDS:
            waters, ions = (
                format_rate(agrees[is_tested & label & (error >= low) & (error < high)])
                for label, error in ((is_water, ion), (is_ion, 1 - ion))
            )
            print(f"  confidence {low} to {min(high, 1)}: waters {waters}; ions {ions}")


def main(database: Path) -> int:
    violations = count_violations(database)
    for name, count in violations.items():
        print(f"{name}: {count}")
    classifier = load_classifier(database)
    if (candidates := read_candidates(database, classifier)) is None:
        return 1
    sites, votes = candidates
    with connect_read_only(database) as db:
        water_count = fetch_scalar(
            db,
            "SELECT count(*) FROM sites JOIN entries USING (entry_id) "
            f"WHERE deposited = 'water' AND resolution <= {_RESOLUTION} "
            "AND entry_id IN (SELECT entry_id FROM sites WHERE deposited = 'Cl')",
        )
        copies = "SELECT entry_id, count(*) AS n FROM polymers GROUP BY entry_id, entity"
        counts = dict(db.sql(f"SELECT entry_id, max(n) FROM ({copies}) GROUP BY ALL").fetchall())
    sites.entries["chain_count"] = np.array([counts.get(e, 0) for e in sites.entries["entry_id"]])
    measure_context_gain(
        sites, build_sample(sites, votes, classifier), classifier.prior, water_count
    )
    measure_calibration(sites, votes, classifier)
    return int(any(violations.values()))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
