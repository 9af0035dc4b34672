"""The Flask application. An endpoint is a function from `RequestParameters` to a JSON value."""

import mimetypes
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import lru_cache
from typing import TypeAlias

from flask import Flask, Response, abort, g, jsonify, request

from paras_db.explorer import (
    basket_endpoints,
    chart_endpoints,
    finding_endpoints,
    index_endpoints,
    item_endpoints,
    region_endpoints,
    rule_endpoints,
    table_endpoints,
)
from paras_db.explorer.download import iter_csv_chunks
from paras_db.explorer.index_loader import IndexLoader
from paras_db.explorer.middleware import install_access_control, install_error_handlers
from paras_db.explorer.request_parameters import RequestParameters
from paras_db.output.charts.picture import load_chart_library

_Endpoint: TypeAlias = Callable[[RequestParameters], object]

_RESPONSE_CACHE_SIZE = 32
_CACHED_ENDPOINTS: dict[str, _Endpoint] = {
    "file": index_endpoints.get_file,
    "summary": index_endpoints.get_summary,
    "findings": finding_endpoints.get_findings,
    "changes": finding_endpoints.get_changes,
    "network": chart_endpoints.get_network,
    "map": chart_endpoints.get_map,
}
"""These do not depend on the setting, so the same requests recur."""
_UNCACHED_ENDPOINTS: dict[str, _Endpoint] = {
    "region": region_endpoints.get_region,
    "counts": table_endpoints.get_counts,
    "rules": table_endpoints.get_rule_page,
    "statements": table_endpoints.get_statements,
    "rule": rule_endpoints.get_rule,
    "redundancy": rule_endpoints.get_redundancy,
    "breakdown": basket_endpoints.get_breakdown,
    "baskets": basket_endpoints.get_example_baskets,
    "items": item_endpoints.get_item_suggestions,
    "item": item_endpoints.get_item,
    "recommendations": item_endpoints.get_recommendations,
    "item-findings": item_endpoints.get_item_findings,
    "substitutes": item_endpoints.get_substitutes,
    "sequences": item_endpoints.get_sequences,
    "repurchases": item_endpoints.get_repurchases,
}


def create_app(loader: IndexLoader, token: str) -> Flask:
    """Return an application that serves the index of `loader` under the path /`token`/."""
    # The Windows registry may map .js to text/plain, which browsers do not execute.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    install_access_control(app, token)
    install_error_handlers(app)

    @lru_cache(_RESPONSE_CACHE_SIZE)
    def call_cached_endpoint(name: str, etag: str, query_string: bytes) -> object:
        """Call the endpoint `name`. The other arguments only complete the cache key."""
        return _CACHED_ENDPOINTS[name](g.parameters)

    @app.get("/")
    def send_page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/vega.js")
    def send_chart_library() -> Response:
        return Response(load_chart_library(), mimetype="text/javascript")

    @app.get("/api/<name>")
    def call_endpoint(name: str) -> Response:
        g.parameters = parameters = RequestParameters(loader, request.args)
        if name in _CACHED_ENDPOINTS:
            etag = parameters.index_version.etag
            return jsonify(call_cached_endpoint(name, etag, request.query_string))
        if name not in _UNCACHED_ENDPOINTS:
            abort(404)
        return jsonify(_UNCACHED_ENDPOINTS[name](parameters))

    @app.get("/api/rules.csv")
    def download_rules() -> Response:
        parameters = RequestParameters(loader, request.args)
        query = parameters.parse_rule_query().bind_session(parameters.setting_builder.session)
        chunks = iter_csv_chunks(query)
        # Read before the headers are sent, so that an invalid query gets an error status.
        first_chunk = next(chunks)

        def iter_body() -> Iterator[bytes]:
            with closing(chunks):
                yield first_chunk
                yield from chunks

        headers = {"Content-Disposition": "attachment; filename=rules.csv"}
        return Response(iter_body(), mimetype="text/csv", headers=headers)

    return app
