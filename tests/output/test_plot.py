"""The chart of the parameter space, and the arguments of `plot`."""

import subprocess
import sys
from fractions import Fraction
from xml.etree import ElementTree

import pytest
from assertions import assert_raises_code
from oracle import FIGURE_6

import paras_db

pytest.importorskip("paras_db.explorer", reason="install paras-db[explore] to test the plot")


def get_datasets(index, *setting, **options):
    return index.plot(*setting, **options).spec["datasets"]


def get_support_scale(index, **options):
    return index.plot(**options).spec["encoding"]["x"]["scale"]


def get_upper_corner(rectangle):
    return rectangle["upper_support"], rectangle["upper_y"]


def extract_text(svg):
    nodes = ElementTree.fromstring(svg).findall(".//{*}text")
    return " ".join("".join(node.itertext()) for node in nodes)


def test_paper_example_has_its_ten_labeled_regions(paper):
    def parse_rules(label):
        rules = [line.split("  ")[-1] for line in label["lines"] if "→" in line]
        return sorted(rule.replace(", ", "").replace(" → ", ">") for rule in rules)

    actual = {get_upper_corner(row): parse_rules(row) for row in get_datasets(paper)["labels"]}
    assert actual == {upper: rules for _, upper, _, rules in FIGURE_6}


@pytest.mark.slow
def test_region_without_rules_is_labeled(paper):
    assert "owns no rules" in extract_text(paper.plot().svg())


@pytest.mark.slow
def test_rules_that_exceed_their_region_are_in_legend_and_tooltips(examples):
    with paras_db.ingest(examples / "shop.csv", ":memory:", min_support=0.15) as index:
        picture, rules = index.plot(), index.rules(0.15, 0).to_pylist()
    assert picture.spec["usermeta"]["exact"]
    labels = [label for label in picture.spec["datasets"]["labels"] if label["own_rules"]]
    assert any(not label["lines"] for label in labels)
    tooltip_text = "; ".join(label["tooltip_text"] for label in labels)
    svg_text = extract_text(picture.svg())
    for rule in rules:
        rule_text = f"{', '.join(rule['antecedent'])} → {', '.join(rule['consequent'])}"
        assert rule_text in tooltip_text
        assert rule_text in svg_text


@pytest.mark.slow
def test_cells_and_region_corners_match_oracle(case):
    index, oracle, seed = case
    non_redundant = seed % 2 == 1
    spec = index.plot(non_redundant=non_redundant).spec
    cells = spec["datasets"]["cells"]
    assert bool(cells) == bool(oracle.rules)
    for cell in cells[:: 1 + len(cells) // 40]:
        setting = (Fraction(cell[axis]).limit_denominator(10**6) for axis in ("support", "y"))
        assert cell["rule_count"] == len(oracle.q1(*setting, non_redundant))
    if spec["usermeta"]["exact"]:
        supports, confidences = (
            {point[axis] for point in oracle.rule_locations} for axis in (0, 1)
        )
        point_sets = (oracle.select_locations(s, c) for s in supports for c in confidences)
        corners = {oracle.compute_corner(points) for points in point_sets if points}
        # A region on the confidence floor is a line, and is drawn only if it owns rules.
        expected = {p for p in corners if p in oracle.rule_locations or p[1] > oracle.floors[1]}
        actual = map(get_upper_corner, spec["datasets"]["labels"])
        assert sorted(actual) == sorted((float(s), float(c)) for s, c in expected)


@pytest.mark.parametrize("non_redundant", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_large_index_is_heat_map_of_q1_counts(shop, non_redundant):
    datasets = get_datasets(shop, non_redundant=non_redundant)
    assert len(datasets["cells"]) > 500
    assert not datasets["labels"]
    for cell in datasets["cells"][::150]:
        rules = shop.rules(cell["support"], cell["y"], non_redundant=non_redundant)
        assert cell["rule_count"] == len(rules)


def test_default_support_scale_depends_on_range_of_supports(shop, paper):
    assert get_support_scale(shop)["type"] == "log"
    assert get_support_scale(paper)["type"] == "linear"


def test_log_support_false_forces_linear_scale(shop):
    assert get_support_scale(shop, log_support=False)["type"] == "linear"


def test_log_scale_starts_above_zero_for_floor_of_zero(paper):
    assert 0 < get_support_scale(paper, log_support=True)["domain"][0] < 1 / 100


def test_marked_setting_is_drawn_with_its_region(paper):
    datasets = get_datasets(paper, "5%", "1/5")
    assert datasets["setting"] == [{"support": 0.05, "y": 0.2}]
    assert list(map(get_upper_corner, datasets["region"])) == [(0.1, 0.25)]


def test_subtitle_describes_marked_setting(paper):
    subtitle = " ".join(paper.plot("5%", "1/5", non_redundant=True).spec["title"]["subtitle"])
    assert "10 rules, 6 of them non-redundant" in subtitle
    assert "confidence above 0.167 (1/6) up to 0.25" in subtitle


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baskets", "floors", "expected_text"),
    [
        ([["a"], ["b"]], (0.1, 0), "This index has no rules."),
        ([["a", "b"]], (1, 1), "a → b"),
        ([["a", "b"], ["a", "b"], ["c"], ["d"]], (0.5, 0), "b → a"),
        ([["<i>&\x1b", "b"]], (0, 0), r"<i>&\x1b → b"),
    ],
)
def test_degenerate_index_is_rendered(tmp_path, baskets, floors, expected_text):
    limits = {"min_support": floors[0], "min_confidence": floors[1]}
    with paras_db.ingest(baskets, tmp_path / "small.duckdb", **limits) as index:
        svg = index.plot(*floors).svg()
    assert expected_text in extract_text(svg)
    assert "NaN" not in svg


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "prefix"), [("a.png", b"\x89PNG"), ("a.SVG", b"<svg"), ("a.html", b"<!doctype html>")]
)
def test_command_writes_format_of_suffix(cli, paper, tmp_path, name, prefix):
    assert cli("plot", "0.1", "0.3", "--db", paper.path, "-o", name).code == 0
    assert (tmp_path / name).read_bytes().startswith(prefix)


@pytest.mark.slow
def test_notebook_png_has_twice_its_display_width(paper):
    image, size = paper.plot()._repr_png_()
    assert int.from_bytes(image[16:20]) == pytest.approx(2 * size["width"], rel=0.05)


@pytest.mark.parametrize(
    ("setting", "options", "name", "error_type", "code"),
    [
        ((), {}, "a.pdf", paras_db.UsageError, "invalid_plot_suffix"),
        ((0.1,), {}, "a.png", paras_db.UsageError, "incomplete_setting"),
        ((0.001, 0.5), {}, "a.png", paras_db.BelowFloorError, "below_floor"),
        ((), {}, "missing/a.png", paras_db.ParasError, "directory_not_found"),
        ((), {"kind": "matrix", "y": "lift"}, "a.png", paras_db.UsageError, "chart_has_no_axes"),
        ((), {"kind": "pie"}, "a.png", paras_db.UsageError, "invalid_choice"),
        ((), {"knd": "matrix"}, "a.png", paras_db.UsageError, "unknown_option"),
    ],
)
def test_invalid_argument_writes_no_file(shop, tmp_path, setting, options, name, error_type, code):
    with assert_raises_code(error_type, code):
        shop.plot(*setting, **options).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["plot", "-o", "a.png"], ["explore"]])
def test_command_without_extra_has_help_and_install_hint(paper, tmp_path, arguments):
    script = (
        "import sys; sys.modules.update(vl_convert=None, flask=None, waitress=None)\n"
        "from paras_db.cli import run\n"
        "assert run([sys.argv[1], '--help']) == 0; sys.exit(run(sys.argv[1:]))"
    )
    argv = [sys.executable, "-c", script, *arguments, "--db", paper.path]
    result = subprocess.run(argv, capture_output=True, text=True, cwd=tmp_path)
    assert f"  paras-db {arguments[0]}" in result.stdout
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert 'pip install ".[explore]"' in result.stderr


@pytest.mark.slow
def test_y_measure_replaces_confidence(shop):
    filters = {"consequent": "milk", "min_confidence": 0.3}
    picture = shop.plot(0.02, 1.1, y="lift", **filters)
    for cell in picture.spec["datasets"]["cells"][::97]:
        assert cell["rule_count"] == shop.count(cell["support"], min_lift=cell["y"], **filters)
    text = extract_text(picture.svg())
    assert "Minimum lift" in text
    assert "consequent milk" in text
    assert f"lift 1.1: {shop.count(0.02, min_lift=1.1, **filters)} rules" in text


@pytest.mark.slow
@pytest.mark.parametrize("scope", [{"non_redundant": True}, {"target": "milk"}])
def test_network_of_scoped_index_without_baskets_raises_error(examples, scope):
    index = paras_db.ingest(examples / "shop.csv", ":memory:", min_support=0.02, **scope)
    with index, assert_raises_code(paras_db.ParasError, "outside_scope"):
        index.plot(kind="network")


@pytest.mark.slow
@pytest.mark.parametrize("scope", [{"non_redundant": True}, {"target": "milk"}])
def test_network_of_scoped_index_is_mined_from_baskets(examples, shop, scope):
    def get_items(index):
        return {node["item"] for node in get_datasets(index, 0.02, 0, kind="network")["nodes"]}

    options = {"min_support": 0.02, "keep_baskets": True, **scope}
    index = paras_db.ingest(examples / "shop.csv", ":memory:", **options)
    with index, pytest.warns(paras_db.DerivedWarning):
        assert get_items(index) == get_items(shop) != set()
