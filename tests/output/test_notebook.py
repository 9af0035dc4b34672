"""The displays of an index and of a stream."""

from xml.etree import ElementTree

import paras_db

MARKUP = "<b>x</b>"


def parse_display(value):
    return ElementTree.fromstring(value._repr_html_().replace("<br>", " "))


def test_index_display_includes_the_reading_notes(shop):
    paragraphs = [paragraph.text for paragraph in parse_display(shop).iter("p")]
    assert shop.notes
    assert set(shop.notes) <= set(paragraphs)


def test_stream_display_lists_the_top_rules_as_text():
    stream = paras_db.Stream(0.2, 0.9)
    stream.add([[MARKUP, "y"], ["y"], ["z"]] * 20)
    stream.recount()
    display = parse_display(stream)
    cells = [cell.text for cell in display.iter("td")]
    assert cells == [f"{{{MARKUP}}} => {{y}}", "33.3", "100", "1.50", "certain"]
    assert "60 baskets" in "".join(display.itertext())


def test_empty_stream_has_a_display():
    assert "No rules" in "".join(parse_display(paras_db.Stream()).itertext())


def test_stream_repr_has_its_size_and_thresholds():
    stream = paras_db.Stream("2%", 0.5)
    stream.add([["a"]])
    assert repr(stream) == "<paras_db.Stream: 1 basket, min_support=0.02, min_confidence=0.5>"
