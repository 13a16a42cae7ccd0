"""Project the CPU time of extracting the whole archive, from a fit to file sizes.

    python -m benchmarks.scale_projection SOURCE [--models 300] [--reflections 170]

SOURCE is a local source. The projection uses the gzipped size of every file.
"""

import argparse
import gzip
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

from survey.archive.fetch import fetch_bytes, fetch_reflections
from survey.archive.sources import list_source
from survey.extraction.batch import build_batch_result
from survey.extraction.entry_task import extract_entry, fetch_entry
from survey.extraction.planning import ExtractionJob, plan_extraction
from survey.io.compression import decompress

# The archive's file counts and mean gzipped sizes. Those of the reflection files are estimates.
MODEL_COUNT, MODEL_MEGABYTES = 260_000, 0.26
REFLECTION_COUNT, REFLECTION_MEGABYTES = 195_000, 1.3


def time_job(job: ExtractionJob) -> float:
    """Return the CPU seconds that a worker spends on `job`, excluding conversion to Arrow."""
    start = time.process_time()
    extract_entry(job, partial(fetch_entry, job, fetch_bytes, fetch_reflections))
    return time.process_time() - start


def time_conversion(jobs: Sequence[ExtractionJob]) -> float:
    """Return the CPU seconds per entry of converting a batch of `jobs` to Arrow."""
    results = [
        extract_entry(job, partial(fetch_entry, job, fetch_bytes, fetch_reflections))
        for job in jobs
    ]
    build_batch_result(results[:1])  # imports
    start = time.process_time()
    build_batch_result(results)
    return (time.process_time() - start) / len(jobs)


def compute_gzipped_megabytes(path: str) -> float:
    content = Path(path).read_bytes()
    is_gzipped = content.startswith(b"\x1f\x8b")
    return len(content if is_gzipped else gzip.compress(decompress(content), 6)) / 1e6


def fit_seconds(label: str, paths: Sequence[str], seconds: Sequence[float]) -> np.ndarray:
    """Print and return the intercept and slope of `seconds` against megabytes of `paths`."""
    megabytes = np.array(list(map(compute_gzipped_megabytes, paths)))
    coefficients = nnls(np.column_stack([np.ones(len(paths)), megabytes]), seconds)[0]
    print(
        f"{label}: {coefficients[0]:.3f} s + {coefficients[1]:.3f} s/MB, "
        f"r = {np.corrcoef(megabytes, seconds)[0, 1]:.2f}, from {len(paths)} files "
        f"with a mean of {megabytes.mean():.2f} MB and a maximum of {megabytes.max():.2f} MB"
    )
    return coefficients


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source")
    parser.add_argument("--models", type=int, default=300)
    parser.add_argument("--reflections", type=int, default=170)
    arguments = parser.parse_args()
    jobs = plan_extraction(list_source(arguments.source), {}).jobs
    np.random.default_rng(0).shuffle(order := np.arange(len(jobs)))
    jobs = [jobs[index] for index in order]
    data_jobs = [job for job in jobs if job.reflections_url][: arguments.reflections]
    mmcif_jobs = [job for job in jobs if ".cif" in Path(job.files.model).name]  # as in the archive
    model_jobs = [job._replace(updates_density=False) for job in mmcif_jobs[: arguments.models]]

    for job in data_jobs[:10]:  # loads the compiled kernels
        time_job(job)
    conversion_seconds = time_conversion(model_jobs[:50])
    model_fit = fit_seconds(
        "A model",
        [job.files.model for job in model_jobs],
        [time_job(job) + conversion_seconds for job in model_jobs],
    )
    data_fit = fit_seconds(
        "Its data",
        [job.files.reflections for job in data_jobs],
        [time_job(job) - time_job(job._replace(updates_density=False)) for job in data_jobs],
    )
    model_hours = MODEL_COUNT * model_fit @ [1, MODEL_MEGABYTES] / 3600
    data_hours = REFLECTION_COUNT * data_fit @ [1, REFLECTION_MEGABYTES] / 3600
    print(f"The archive: {model_hours:.1f} core-hours for models, {data_hours:.1f} for data")


if __name__ == "__main__":
    with threadpool_limits(1):  # as in a worker; idle BLAS threads would count as CPU time
        main()
