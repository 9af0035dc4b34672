"""Results as Markdown tables and charts."""

import re
from collections import defaultdict

import matplotlib.pyplot as plt


def format_quantity(value, unit):
    """Return `value` with its unit. Times under a second are in milliseconds."""
    if value is None:
        return ""
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{number} {unit}" if unit else number


def format_ratio(row):
    """Return a string such as "3.0x faster", or "" if `row` is not a time with a peer."""
    if row.peer is None or row.unit != "s":
        return ""
    ratio = max(row.peer / row.value, row.value / row.peer)
    return f"{ratio:,.{int(ratio < 20)}f}x {'faster' if row.value <= row.peer else 'slower'}"


def format_table(rows, omitted_headings=()):
    """Return a Markdown table of `rows`, without chart points, empty and omitted columns."""
    rows = [row for row in rows if row.chart is None]
    lines = defaultdict(dict)
    for number, row in enumerate(rows):
        quantity = format_quantity(row.value, row.unit)
        if row.column:
            lines[row.label] |= {"Work": row.label, row.column: quantity}
            continue
        status = {True: ": met", False: ": **missed**", None: ""}[row.is_met]
        lines[number] = {
            "Work": row.label,
            "paras-db": quantity,
            "Peer": format_quantity(row.peer, row.unit),
            "Ratio": format_ratio(row),
            "Target": f"{row.target or ''}{status}",
            "Note": row.note,
        }
    headings = list(dict.fromkeys(heading for line in lines.values() for heading in line))
    headings = [
        heading
        for heading in headings
        if heading not in omitted_headings and any(line.get(heading) for line in lines.values())
    ]
    cells = [[line.get(heading, "") for heading in headings] for line in lines.values()]
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *cells]
    )


def update_page(page, section, rows):
    """Replace the table after the section's marker, if there is one, by the published `rows`."""
    table = format_table([row for row in rows if row.is_published], omitted_headings=["Target"])
    pattern = rf"(<!-- {section} -->\n)(\|.*\n)*"
    page.write_text(re.sub(pattern, lambda match: f"{match[1]}{table}\n", page.read_text()))


def draw_charts(rows, directory):
    """Plot the chart points among `rows` as PNG files in `directory`."""
    charts = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for row in rows:
        if row.chart:
            name, panel, series, x = row.chart
            charts[name][panel][series][x] = row.value
    for name, panels in charts.items():
        shape = (2, len(panels) // 2) if name == "sweeps" else (1, len(panels))
        figure, axes = plt.subplots(
            *shape, figsize=(4.2 * shape[1], 0.6 + 3 * shape[0]), layout="constrained"
        )
        for panel_axes, (title, series) in zip(axes.T.flat, panels.items(), strict=True):
            (_draw_stacked_bars if title == "Seconds by stage" else _draw_lines)(panel_axes, series)
            panel_axes.set_title(title, fontsize=10)
            panel_axes.spines[["top", "right"]].set_visible(False)
            if name != "sweeps":
                panel_axes.legend(fontsize=8, frameon=False)
        if name == "sweeps":
            figure.supylabel("seconds a query", fontsize=10)
            figure.legend(
                *panel_axes.get_legend_handles_labels(),
                loc="outside lower center",
                ncols=3,
                frameon=False,
            )
        figure.savefig(directory / f"benchmark-{name}.png", dpi=90)


def _draw_lines(panel_axes, series):
    for label, points in series.items():
        panel_axes.semilogy(
            [f"{x:g}" for x in points], list(points.values()), marker="o", label=label
        )


def _draw_stacked_bars(panel_axes, series):
    bottoms = defaultdict(float)
    for label, points in series.items():
        panel_axes.bar(
            list(points), list(points.values()), bottom=[bottoms[x] for x in points], label=label
        )
        for x, seconds in points.items():
            bottoms[x] += seconds
    panel_axes.tick_params(axis="x", labelsize=8)
    panel_axes.margins(y=0.45)
