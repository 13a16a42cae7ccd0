"""The FastAPI application, and the uvicorn server that runs it."""

import asyncio
import ipaddress
import logging
import secrets
import signal
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from urllib.parse import quote

import duckdb
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi_swagger import patch_fastapi

from survey.curation.decision_file import DecisionError
from survey.errors import SurveyError
from survey.report.rendering import get_package_version
from survey.server import api_routes, page_routes, upload_routes
from survey.server.responses import build_error_response
from survey.server.security import RequestGuard
from survey.server.service import SurveyService, open_service
from survey.server.settings import ServerSettings
from survey.store.queries.suspects import NoPredictionsError

logger = logging.getLogger(__name__)

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_MIN_TOKEN_LENGTH = 16
_SHUTDOWN_TIMEOUT_SECONDS = 5


class ServerError(SurveyError):
    """The server cannot start."""


def run_server(settings: ServerSettings) -> None:
    """Serve `settings.location` until the process is interrupted or terminated."""
    token = settings.token or secrets.token_urlsafe(24)
    if len(token) < _MIN_TOKEN_LENGTH or not all("!" <= character <= "~" for character in token):
        raise ServerError(
            f"IONSURVEY_TOKEN must have at least {_MIN_TOKEN_LENGTH} ASCII characters and no space."
        )
    with (
        suppress(KeyboardInterrupt),
        _exit_on_sigterm(),
        _bind_socket(settings.host, settings.port) as listener,
        open_service(settings) as service,
    ):
        address, port = listener.getsockname()[:2]
        bound_address = ipaddress.ip_address(address)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{socket.gethostname() if bound_address.is_unspecified else host}:{port}/"
        app = create_app(service, token)
        # A page on another site could otherwise read a loopback server through DNS rebinding.
        if bound_address.is_loopback or settings.allowed_hosts:
            allowed_hosts = [*_LOOPBACK_HOSTS, host, *settings.allowed_hosts]
            app.add_middleware(TrustedHostMiddleware, allowed_hosts, www_redirect=False)
        listener.listen()
        logger.info("Serving %s at %s", settings.location, url)
        if not service.accepts_decisions:
            logger.info("The service is read-only.")
        elif settings.token:
            logger.info("To curate, give the token in IONSURVEY_TOKEN.")
        else:
            logger.info("To curate, open %s#suspects?token=%s", url, quote(token))
            logger.info("Token: %s", token)
        config = uvicorn.Config(
            app,
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        uvicorn.Server(config).run([listener])


def create_app(service: SurveyService, token: str) -> FastAPI:
    """Return the application that serves `service`, in which decisions need `token`."""

    @asynccontextmanager
    async def follow_database(_: FastAPI) -> AsyncIterator[None]:
        await service.apply_spool_to_snapshot(service.snapshot)
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(service.follow_database())
            yield
            task.cancel()

    app = FastAPI(
        title="ionsurvey",
        version=get_package_version(),
        description="Waters and ions that are probably mislabelled. `ionsurvey schema` describes "
        "the columns. For SQL, query a release.",
        lifespan=follow_database,
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    patch_fastapi(  # serves Swagger UI itself, so that the page needs no other host
        app,
        redirect_from_root_to_docs=False,
        title="API · ionsurvey",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    limits = service.settings.upload_limits
    app.state.service, app.state.token = service, token
    app.state.upload_slots = asyncio.Semaphore(limits.concurrency)
    app.include_router(api_routes.router)
    app.include_router(page_routes.router)
    if limits.concurrency:
        app.include_router(upload_routes.router)
    for error_type in (RequestValidationError, SurveyError, duckdb.Error, OSError):
        app.add_exception_handler(error_type, _handle_error)
    app.add_middleware(GZipMiddleware, minimum_size=2**14, compresslevel=1)
    app.add_middleware(RequestGuard, limits.size_bytes)
    return app


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Unwind the stack on SIGTERM, which uvicorn raises again after it has shut down."""
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _bind_socket(host: str, port: int) -> socket.socket:
    """Return a bound socket, so that a port in use is reported before the survey is opened."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise ServerError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from error
    return listener


async def _handle_error(_: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            messages = (f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
            return build_error_response(422, " ".join(messages))
        case DecisionError() | NoPredictionsError():
            return build_error_response(409, str(error))
        case SurveyError():
            return build_error_response(422, str(error))
        case OSError():
            logger.warning("Could not write: %s", error)
            return build_error_response(507, f"The server cannot write: {error.strerror}.")
    # For a remote release, DuckDB's message is the whole traceback of the failed request.
    cause = str(error).strip().splitlines()[-1] if "Traceback" in str(error) else error
    logger.warning("Could not read the survey: %s", cause)
    return build_error_response(503, "The survey could not be read. The server's log says why.")
