"""Render a Vega-Lite chart as PNG, SVG or HTML."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template

import vl_convert

from paras_db.errors import UsageError
from paras_db.model.keywords import FilePath
from paras_db.output.charts.spec import Spec
from paras_db.storage.atomic_write import open_output_file

_PNG_SCALE = 2
_PNG_WIDTH_BYTES = slice(16, 20)
_INVALID_XML_CHARACTER = re.compile("[\ud800-\udfff\ufffe\uffff]")


@cache
def load_chart_library() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script."""
    return vl_convert.javascript_bundle(snippet="window.vegaEmbed = vegaEmbed;")


@dataclass(frozen=True)
class Picture:
    """A chart that can be saved, and that a notebook displays as a PNG.

    Attributes:
        spec: The Vega-Lite specification, with its data.
    """

    spec: Spec = field(repr=False)

    def save(self, path: FilePath) -> None:
        """Write the chart in the format of the suffix of `path`: .png, .svg or .html."""
        output_path = Path(path).expanduser()
        renderers: dict[str, Callable[[], bytes | str]]
        renderers = {".png": self.png, ".svg": self.svg, ".html": self.html}
        render = renderers.get(output_path.suffix.lower())
        if render is None:
            raise UsageError(
                "Cannot infer a format from the suffix of {path}.",
                hint="End it in .png, .svg or .html.",
                code="invalid_plot_suffix",
                path=output_path,
            )
        with open_output_file(output_path) as file:
            content = render()
            file.write(content if isinstance(content, bytes) else content.encode())

    def png(self) -> bytes:
        """Return the chart as a PNG image at twice its nominal size."""
        return vl_convert.vegalite_to_png(self._serialize_for_renderer(), scale=_PNG_SCALE)

    def svg(self) -> str:
        """Return the chart as an SVG document."""
        return vl_convert.vegalite_to_svg(self._serialize_for_renderer())

    def html(self) -> str:
        """Return the chart as a self-contained web page with tooltips."""
        # vl_convert's own page does not escape "<", so an item name could close the script element.
        spec_json = json.dumps(self.spec).replace("<", r"\u003c")
        template = Template(files(__package__).joinpath("plot.html").read_text("utf-8"))
        return template.substitute(library=load_chart_library(), spec=spec_json)

    def _serialize_for_renderer(self) -> str:
        """Return `spec` as JSON without characters that XML forbids, which abort vl_convert."""
        return _INVALID_XML_CHARACTER.sub("\ufffd", json.dumps(self.spec, ensure_ascii=False))

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        image = self.png()
        return image, {"width": int.from_bytes(image[_PNG_WIDTH_BYTES]) // _PNG_SCALE}
