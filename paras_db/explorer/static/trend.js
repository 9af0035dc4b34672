// The chart of a rule over time.

import { renderChart } from "./chart.js";
import { createElement } from "./dom.js";
import { basketsNoun, capitalize } from "./format.js";

const COUNT_COLOR = "#5b7b99";
const CONFIDENCE_COLOR = "#9c1fb0";
const PIXELS_PER_TICK = 90;
const DATE_FORMAT_BY_PERIOD = { day: "%-d %b %Y", week: "%-d %b %Y", month: "%b %Y", quarter: "%b %Y", year: "%Y" };
const container = createElement("div", { id: "trend" });

/**
 * Create a chart with bars for the rule's basket count and points for its confidence.
 * @param {{trend: object[], period: string}} data From api/baskets.
 * @param {number} width In pixels.
 */
export async function createTrendChart({ trend, period }, width) {
  const values = trend.map((row) => {
    const [start, end] = [Date.parse(row.start), Date.parse(row.end)];
    return { ...row, start, end, middle: (start + end) / 2 };
  });
  const timeAxis = { format: DATE_FORMAT_BY_PERIOD[period], tickCount: Math.floor(width / PIXELS_PER_TICK), labelOverlap: true, labelSeparation: 8, grid: false };
  const encodeTime = (field) => ({ field, type: "temporal", title: null, scale: { type: "utc" }, axis: timeAxis });
  const encodeValue = (field, title, color, axis) => ({ field, type: "quantitative", title, axis: { titleColor: color, tickCount: 3, grid: false, ...axis } });
  const tooltip = [{ field: "slice", title: period }, { field: "baskets", title: basketsNoun }, { field: "share" }, { field: "lift" }];
  const bars = {
    mark: { type: "rect", opacity: 0.4, color: COUNT_COLOR, stroke: "white" },
    encoding: {
      x: encodeTime("start"),
      x2: { field: "end" },
      y: encodeValue("support_count", capitalize(basketsNoun), COUNT_COLOR, { tickMinStep: 1, labelExpr: "datum.value % 1 ? '' : format(datum.value, ',')" }),
      y2: { datum: 0 },
      tooltip,
    },
  };
  const line = {
    mark: { type: "line", point: { color: CONFIDENCE_COLOR }, color: CONFIDENCE_COLOR },
    encoding: { x: encodeTime("middle"), y: encodeValue("confidence", "Confidence", CONFIDENCE_COLOR, { format: "%" }), tooltip },
  };
  await renderChart(container, {
    title: { text: `By ${period}`, anchor: "start", frame: "bounds" },
    width,
    height: 140,
    autosize: { type: "fit", contains: "padding" },
    data: { values },
    layer: [bars, line],
    resolve: { scale: { y: "independent" } },
  });
  return container;
}
