// The network of the items that go together.

import { bindPanel } from "./api.js";
import { renderChart } from "./chart.js";
import { getElement } from "./dom.js";
import { openItem, openRule } from "./elements.js";
import { buildQuery, getView, notifyListeners } from "./state.js";

const LEGEND_HEIGHT_PIXELS = 70;
const MIN_CHART_PIXELS = 300;
const MAX_CHART_PIXELS = 2000;
/** Sizes are rounded down to a multiple of this, so that similar sizes share a cached response. */
const SIZE_STEP_PIXELS = 20;
const container = getElement("network");

/** @param {object} summary The response of api/summary. */
export function initNetwork(summary) {
  if (summary.has_targets) return; // Every line would end at a target.
  bindPanel("network", container, buildNetworkQuery, renderNetwork);
  addEventListener("resize", notifyListeners);
}

/** The query has the container's size, because the server draws as many items as are legible in it. */
function buildNetworkQuery() {
  if (getView() !== "findings") return null;
  const quantize = (pixels) => {
    const rounded = Math.floor(pixels / SIZE_STEP_PIXELS) * SIZE_STEP_PIXELS;
    return Math.max(MIN_CHART_PIXELS, Math.min(MAX_CHART_PIXELS, rounded));
  };
  const [width, height] = [container.clientWidth, container.clientHeight - LEGEND_HEIGHT_PIXELS].map(quantize);
  return `width=${width}&height=${height}&${buildQuery(["cross_category"])}`;
}

async function renderNetwork(spec) {
  const view = await renderChart(container, spec);
  view?.addEventListener("click", (_event, mark) => {
    const { item, antecedent, consequent } = mark?.datum ?? {};
    if (item !== undefined) openItem(item);
    else if (antecedent) openRule({ if: antecedent, then: consequent });
  });
}
