"""The one place where errors become HTTP statuses, with problem+json (RFC 9457) as the body."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from knockon.core import errors

PROBLEM_TYPE = "application/problem+json"
_ALERTMANAGER_API = "/api/v2/"
_STATUSES = {
    errors.InputError: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Gone: 410,
    errors.TooLarge: 413,
    errors.UnsupportedFormat: 415,
    errors.TooMany: 429,
    errors.UpstreamFailed: 502,
    errors.Unavailable: 503,
}

log = logging.getLogger(__name__)


class Problem(msgspec.Struct):
    title: str
    status: int
    detail: str


@web.middleware
async def problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    def answer(status: int, detail: str, headers: Mapping[str, str] | None = None) -> web.Response:
        detail = detail.encode(errors="replace").decode()
        if request.path.startswith(_ALERTMANAGER_API):  # amtool reads no other form.
            return web.json_response(detail, status=status, headers=headers)
        body = msgspec.json.encode(Problem(HTTPStatus(status).phrase, status, detail))
        return web.Response(status=status, body=body, content_type=PROBLEM_TYPE, headers=headers)

    try:
        return await handler(request)
    except (errors.InputError, errors.Refusal) as error:
        return answer(status_of(error), str(error), _headers_of(error))
    except web.RequestPayloadError as error:
        return answer(400, f"the body is damaged: {error}")
    except web.HTTPError as error:
        allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
        return answer(error.status, f"{request.method} {request.path}: {error.reason}", allowed)
    except (web.HTTPException, ConnectionError):
        raise
    except (errors.KnockonError, OSError) as error:
        # Senders retry a 5xx. The cause may name a path or a bucket, so it goes to the log alone.
        log.error("%s %r failed: %s", request.method, request.path, error)
        return answer(
            503, "the store, the database or the disk is not available; try again", {"Retry-After": "5"}
        )
    except Exception:
        log.exception("%s %r failed", request.method, request.path)
        return answer(500, "this is a fault in knockon; the server's log has the cause")


def status_of(error: errors.InputError | errors.Refusal) -> int:
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))


def _headers_of(error: Exception) -> dict[str, str]:
    if isinstance(error, errors.Unauthenticated):
        return {"WWW-Authenticate": 'Bearer realm="knockon"'}
    return {"Retry-After": str(error.retry_after_s)} if isinstance(error, errors.TryLater) else {}


def is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp answers a damaged request with a 400, and would also log it with a traceback."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)
