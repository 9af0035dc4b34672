"""A web endpoint that recommends items for a cart. It needs Flask.

paras-db ingest examples/shop.csv --keep-baskets
flask --app examples/serve_recommendations.py run
curl "http://127.0.0.1:5000/recommendations?item=pasta&item=basil&limit=3"
"""

from flask import Flask, request

import paras_db

MAX_LIMIT = 20


def create_app(index_path=None):
    """Return the application. The index defaults to $PARAS_DB, then paras.duckdb."""
    # The index is closed again, so a later ingest can replace its file.
    with paras_db.open(index_path) as index:
        recommender = index.build_recommender(fill_best_sellers=True)
    app = Flask(__name__)

    @app.get("/recommendations")
    def get_recommendations():
        limit = min(request.args.get("limit", 5, type=int), MAX_LIMIT)
        results = recommender.recommend_items(request.args.getlist("item"), limit)
        return [result._asdict() for result in results]

    @app.errorhandler(paras_db.ParasError)
    def report_error(error):
        return {"error": str(error)}, 400

    return app
