"""The check of an uploaded model, in a worker process with limits. Nothing is kept."""

import asyncio
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Form, HTTPException, Request, Response, UploadFile
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from survey.server import check_worker
from survey.server.check_worker import CheckRequest, ResultFormat
from survey.server.responses import Text, describe_errors
from survey.server.security import UPLOAD_PATH
from survey.server.service import ServiceDependency, SnapshotDependency
from survey.server.settings import UploadLimits

logger = logging.getLogger(__name__)

_MEDIA_TYPES = {ResultFormat.JSON: "application/json", ResultFormat.HTML: "text/html"}
_RETRY_AFTER_SECONDS = 10


class _LimitedRoute(APIRoute):
    """Applies the limits on concurrency and duration before FastAPI reads the request's body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_with_limits(request: Request) -> Response:
            limits: UploadLimits = request.app.state.service.settings.upload_limits
            slots: asyncio.Semaphore = request.app.state.upload_slots
            if slots.locked():
                message = f"The server is busy with other models (limit: {limits.concurrency})."
                raise HTTPException(429, message, {"Retry-After": str(_RETRY_AFTER_SECONDS)})
            try:
                async with slots, asyncio.timeout(limits.transfer_seconds + limits.check_seconds):
                    return await handle_request(request)
            except TimeoutError:
                message = f"The upload took more than {limits.transfer_seconds:g} s."
                raise HTTPException(408, message) from None

        return handle_with_limits


class CheckForm(BaseModel):
    """The arguments of `ionsurvey check`."""

    model: UploadFile = Field(description="In PDB format or mmCIF, compressed or not")
    reflections: UploadFile | None = Field(None, description="In MTZ or mmCIF format")
    labels: Text | None = Field(None, description="The observed columns, such as F,SIGF")
    wavelength: float | None = Field(None, ge=0.1, le=10, description="In Å")
    resolution: float | None = Field(None, ge=0.3, le=50, description="In Å")
    conditions: Text | None = Field(None, description="The crystallization conditions")


router = APIRouter(route_class=_LimitedRoute)


@router.post(
    UPLOAD_PATH,
    response_model=list[dict[str, Any]],
    responses={200: {"content": {"text/html": {}}}}
    | describe_errors(400, 403, 408, 413, 422, 429, 507),
)
async def check_model(
    service: ServiceDependency,
    snapshot: SnapshotDependency,
    form: Annotated[CheckForm, Form(media_type="multipart/form-data")],
    format: ResultFormat = ResultFormat.JSON,
) -> Response:
    """Check a model against this survey, and return its suspects or its whole report.

    The results are those of `ionsurvey check --format json` and `--report`. The files are deleted
    before the response is sent. The header `Ionsurvey-Warnings` is a JSON array of whatever was
    left out or could not be used, such as data that do not fit the model.
    """
    limits = service.settings.upload_limits
    reflections = form.reflections if form.reflections and form.reflections.filename else None
    request = CheckRequest(
        model_name=form.model.filename or "model",
        reflections_name=reflections.filename if reflections else None,
        options=form.model_dump(exclude={"model", "reflections"}),
        database=str(snapshot.database_path) if snapshot.database_path else None,
        result_format=format,
        memory_bytes=limits.memory_bytes,
    )
    with tempfile.TemporaryDirectory(dir=service.work_directory) as name:
        directory = Path(name)
        await to_thread.run_sync(_save_upload, form.model, directory / check_worker.MODEL_NAME)
        if reflections:
            path = directory / check_worker.REFLECTIONS_NAME
            await to_thread.run_sync(_save_upload, reflections, path)
        result = await _run_worker(request, directory, limits.check_seconds)
        warnings = (directory / check_worker.WARNINGS_NAME).read_text(encoding="ascii")
    headers = {"Cache-Control": "no-store", "Ionsurvey-Warnings": warnings}
    return Response(result, media_type=_MEDIA_TYPES[format], headers=headers)


def _save_upload(upload: UploadFile, path: Path) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)


async def _run_worker(request: CheckRequest, directory: Path, timeout_seconds: float) -> bytes:
    """Return the output of `check_worker` for `request` and the files in `directory`."""
    environment = {name: value for name, value in os.environ.items() if name != "IONSURVEY_TOKEN"}
    environment |= {"TMPDIR": str(directory), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", check_worker.__name__),
        cwd=directory,
        env=environment,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    advice = "Run `ionsurvey check` on your own computer."
    try:
        async with asyncio.timeout(timeout_seconds):
            output, diagnostics = await process.communicate(request.serialize())
    except TimeoutError:
        raise HTTPException(
            422, f"The check took more than {timeout_seconds:g} s. {advice}"
        ) from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode == check_worker.INPUT_ERROR_STATUS:
        raise HTTPException(422, output.decode())
    if process.returncode:
        last_lines = diagnostics[-2000:].decode(errors="replace")
        logger.warning(
            "The check of an upload ended with status %d: %s", process.returncode, last_lines
        )
        limit = f"{request.memory_bytes / 2**30:g} GB"
        raise HTTPException(422, f"The check failed, or needed over {limit} of memory. {advice}")
    return output
