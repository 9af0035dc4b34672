"""Access control against other accounts and sites, and error responses."""

import secrets
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.util import shift_path_info

from flask import Flask, Response, abort, jsonify, request
from werkzeug.exceptions import HTTPException, SecurityError

from paras_db.errors import ParasError
from paras_db.explorer.page_messages import describe_error

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_CACHE_CONTROL_BY_ENDPOINT = {
    # With no-store, a browser would not keep the page for its Back button.
    "send_page": "private, no-cache",
    # The token in the path is new at each start, so these files never change.
    "static": "private, max-age=86400",
    "send_chart_library": "private, max-age=86400",
}
_INVALID_TOKEN_MESSAGE = (
    "This address lacks the token of the explorer that is running now. Open the one that "
    "paras-db explore printed."
)


def install_access_control(app: Flask, token: str) -> None:
    """Serve `app` only under /`token`/, for loopback host names, and to its own page.

    The token is in the path because a browser sends a cookie to every port of a host.
    """
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    inner_app = app.wsgi_app

    def require_token(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        first_segment = shift_path_info(environ) or ""
        if secrets.compare_digest(first_segment.encode(), token.encode()):
            return inner_app(environ, start_response)
        return _make_error_response(_INVALID_TOKEN_MESSAGE, 403)(environ, start_response)

    app.wsgi_app = require_token  # type: ignore[method-assign]

    @app.before_request
    def reject_cross_site_request() -> None:
        fetch_site = request.headers.get("Sec-Fetch-Site", "none")
        if request.path != "/" and fetch_site not in ("none", "same-origin"):
            abort(403, "Only the explorer's own page may request this resource.")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        cache_control = _CACHE_CONTROL_BY_ENDPOINT.get(request.endpoint or "", "no-store")
        response.headers["Cache-Control"] = cache_control
        return response


def install_error_handlers(app: Flask) -> None:
    """Respond to a `ParasError` with its `code` and page message, and to others with text."""

    @app.errorhandler(ParasError)
    def handle_paras_error(error: ParasError) -> tuple[Response, int]:
        if error.code == "query_failed":  # The page gets no SQL, so the terminal has the reason.
            app.logger.warning("%s: %s", request.path, error.message)
        return jsonify(code=error.code, **describe_error(error)), 400

    @app.errorhandler(SecurityError)
    def handle_untrusted_host(_: SecurityError) -> Response:
        message = "That host name is not served. Use 127.0.0.1 or localhost."
        return _make_error_response(message, 400)

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> Response:
        return _make_error_response(error.description, error.code or 500)


def _make_error_response(message: str | None, status: int) -> Response:
    return Response(message, status, _SECURITY_HEADERS, "text/plain")
