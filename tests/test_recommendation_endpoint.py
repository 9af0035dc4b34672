"""The example web endpoint, through Flask's test client."""

import runpy

import pytest


@pytest.fixture(scope="module")
def client(examples, shop):
    pytest.importorskip("flask")
    create_app = runpy.run_path(examples / "serve_recommendations.py")["create_app"]
    return create_app(shop.path).test_client()


def test_endpoint_returns_the_ranking_of_the_index(client, shop):
    rows = client.get("/recommendations?item=pasta&item=basil&limit=3").json
    expected = shop.recommend(["pasta", "basil"], limit=3).select(["item", "score", "antecedent"])
    assert [
        {name: row[name] for name in expected.column_names} for row in rows
    ] == expected.to_pylist()


def test_empty_cart_gets_best_sellers(client):
    assert [row["is_best_seller"] for row in client.get("/recommendations").json] == [True] * 5


def test_invalid_limit_is_a_bad_request(client):
    response = client.get("/recommendations?limit=0")
    assert response.status_code == 400
    assert "limit must be an integer from 1" in response.json["error"]
