"""The one way to run tasks on a cluster: a queue that returns results in completion order."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cached_property, partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self
from uuid import uuid4

from survey.errors import SurveyError
from survey.execution.cluster import Cluster, ClusterError, require_same_version
from survey.execution.version import get_code_version

_POLL_INTERVAL_SECONDS = 5  # so that callers notice workers that join during a long task
_MAX_TASK_RETRIES = 3


class WorkerLost:
    """The result of a task whose worker died."""


class _Submission[Metadata](NamedTuple):
    metadata: Metadata
    worker_address: str


@dataclass(frozen=True)
class _SharedArguments:
    """A wrapper that stops Dask from traversing the tuples and dictionaries in `values`."""

    values: tuple[Any, ...]


class TaskQueue[Metadata, Result]:
    """The tasks in flight on `cluster`. Each goes to the worker that has the fewest.

    `shared_arguments` are passed to every task, and are sent to each worker only once.
    `tasks_per_worker` sets `capacity`; with 2, a worker has its next task when it finishes one.
    """

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        shared_arguments: tuple[Any, ...] = (),
        tasks_per_worker: int = 2,
    ) -> None:
        self._cluster = cluster
        self._client: Any = cluster.client
        self._name = name
        self._shared = _SharedArguments(shared_arguments)
        self._shared_future: Any = None
        self._tasks_per_worker = tasks_per_worker
        self._submissions: dict[Any, _Submission[Metadata]] = {}  # by future
        self._completed_futures: SimpleQueue[Any] = SimpleQueue()

    @property
    def pending(self) -> list[Metadata]:
        """The metadata of the tasks that are submitted and not yet collected."""
        return [submission.metadata for submission in self._submissions.values()]

    @property
    def capacity(self) -> int:
        """The number of pending tasks that keeps every worker busy."""
        return self._tasks_per_worker * len(self._worker_addresses)

    @property
    def is_full(self) -> bool:
        return len(self._submissions) >= self.capacity

    def submit(self, task: Callable[..., Result], metadata: Metadata) -> None:
        """Start `task(*shared_arguments)`. `collect` returns `metadata` with the result."""
        load = Counter(submission.worker_address for submission in self._submissions.values())
        worker_address = min(self._worker_addresses, key=load.__getitem__)
        future = self._client.submit(
            # Arguments are bound here because Dask would search them for futures, field by field.
            partial(_run_task, task, get_code_version()),
            self._scatter_shared(worker_address),
            key=f"{self._name}-{uuid4().hex}",
            # Unrestricted, Dask runs every task on the one worker that holds the shared data.
            workers=[worker_address],
            allow_other_workers=True,
        )
        self._submissions[future] = _Submission(metadata, worker_address)
        future.add_done_callback(self._completed_futures.put)

    def collect(self) -> list[tuple[Metadata, Result | WorkerLost]]:
        """Wait for a task to complete and return it, or return nothing after the poll interval."""
        vars(self).pop("_worker_addresses", None)
        try:
            future = self._completed_futures.get(timeout=_POLL_INTERVAL_SECONDS)
        except Empty:
            self._cluster.list_workers()  # raises if no worker restarts
            return []
        return [(self._submissions.pop(future).metadata, _get_result(future))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for future in filter(None, (*self._submissions, self._shared_future)):
            future.release()

    @cached_property
    def _worker_addresses(self) -> list[str]:
        """Cached until the next `collect`. Blocks while every worker is restarting."""
        return self._cluster.list_workers()

    def _scatter_shared(self, worker_address: str) -> Any:
        """Return the future of the shared arguments, which workers copy from each other."""
        if not self._shared.values:
            return None
        if self._shared_future is None or self._shared_future.status != "finished":
            (self._shared_future,) = self._client.scatter(
                [self._shared], [worker_address], hash=False
            )
        return self._shared_future


def map_tasks[Shared, Job, Result](
    cluster: Cluster,
    function: Callable[[Shared, Job], Result],
    shared: Shared,
    jobs: Iterable[Job],
    tasks_per_worker: int = 2,
) -> Iterator[tuple[int, Result]]:
    """Yield `(index, function(shared, job))` for each of `jobs`, in completion order.

    `jobs` is consumed only as workers have room. A job whose worker dies is retried.
    """
    new_jobs = enumerate(jobs)
    retries: deque[tuple[int, Job]] = deque()
    loss_counts: Counter[int] = Counter()
    with TaskQueue[tuple[int, Job], Result](cluster, "map", (shared,), tasks_per_worker) as queue:
        while True:
            while not queue.is_full and (
                item := retries.popleft() if retries else next(new_jobs, None)
            ):
                queue.submit(partial(_apply_to_job, function, item[1]), item)
            if not queue.pending:
                return
            for (index, job), result in queue.collect():
                if not isinstance(result, WorkerLost):
                    yield index, result
                    continue
                loss_counts[index] += 1
                if loss_counts[index] > _MAX_TASK_RETRIES:
                    raise ClusterError(
                        f"A task lost its worker {loss_counts[index]} times, probably out of "
                        "memory. Reduce --workers or increase IONSURVEY_WORKER_GB."
                    )
                retries.append((index, job))


def map_jobs[Shared, Job, Result](
    cluster: Cluster | None,
    function: Callable[[Shared, Job], Result],
    shared: Shared,
    jobs: Iterable[Job],
) -> Iterator[Result]:
    """Yield `function(shared, job)` in any order; in this process if `cluster` is None."""
    if cluster is None:
        return (function(shared, job) for job in jobs)
    return (result for _, result in map_tasks(cluster, function, shared, jobs))


@dataclass(frozen=True)
class ClusterMap:
    """A `MapFunction` that runs on `cluster`."""

    cluster: Cluster

    def __call__[Shared, Job, Result](
        self, function: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job], /
    ) -> list[Result]:
        """Return `function(shared, job)` for each of `jobs`, in order."""
        if not jobs:
            return []
        # Training jobs are few and long, so none may wait behind another while a worker is idle.
        results = dict(map_tasks(self.cluster, function, shared, jobs, tasks_per_worker=1))
        return [results[index] for index in range(len(jobs))]


def _run_task[Result](
    task: Callable[..., Result], driver_version: str, shared: _SharedArguments | None
) -> Result:
    require_same_version(driver_version, get_code_version())  # a worker can join at any time
    return task(*shared.values) if shared else task()


def _apply_to_job[Shared, Job, Result](
    function: Callable[[Shared, Job], Result], job: Job, shared: Shared
) -> Result:
    return function(shared, job)


def _get_result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker, CancelledError:  # cancelled: the only worker with the shared data died
        return WorkerLost()
    except SurveyError:
        raise
    except Exception as error:
        raise ClusterError(
            f"A task failed on the cluster with {error!r}. Finished work is stored; run again."
        ) from error
    finally:
        future.release()
