"""Calls a server's API from a command, with nothing beyond the plain install."""

import json
import os
from typing import Any

from knockon.core.errors import InputError, KnockonError

_ANSWER_WAIT_S = 120  # a recall waits for agents


def call_api(server: str, method: str, path: str, body: object = None) -> Any:
    """The JSON answer of a route under /api/v1, called with the token in KNOCKON_TOKEN."""
    import urllib.error
    import urllib.request
    from http.client import HTTPException

    if not (token := os.environ.get("KNOCKON_TOKEN", "").strip()):
        raise InputError("set KNOCKON_TOKEN to an API token")
    if not server.startswith(("http://", "https://")):
        raise InputError(f"{server!r} is not a super node's address: write https://HOST:PORT")
    data = None if body is None else json.dumps(body).encode()
    try:
        request = urllib.request.Request(f"{server.rstrip('/')}/api/v1/{path}", data, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {token}")
        request.add_header("Content-Type", "application/json")
        with urllib.request.urlopen(request, timeout=_ANSWER_WAIT_S) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        is_ours = error.headers.get_content_type() == "application/problem+json"
        detail = json.load(error)["detail"] if is_ours else f"{server} answered {error}"
        detail = detail.removeprefix("the body: ").partition(" - at `")[0]  # The user wrote no JSON.
        raise (InputError if error.code in (400, 404) else KnockonError)(detail) from error
    except (OSError, ValueError, HTTPException) as error:
        raise KnockonError(f"no super node answers at {server}: {getattr(error, 'reason', error)}") from error
