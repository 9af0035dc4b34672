// The tabs that select a view.

import { getElement } from "./dom.js";
import { getView, subscribe, updateState } from "./state.js";

const VIEWS = ["findings", "changes", "rules"];

/**
 * @param {object} summary The response of api/summary.
 * @param {object} file The response of api/file.
 */
export function initViews(summary, file) {
  getElement("to-changes").hidden = !summary.is_slice && !file.segments.length && !file.date_range;
  getElement("no-slice").hidden = summary.is_slice;
  getElement("change-lists").hidden = !summary.is_slice;
  for (const view of VIEWS) getElement(`to-${view}`).onclick = () => updateState({ view });
  subscribe(() => {
    const hasChart = getView() === "rules" || (getView() === "findings" && !summary.has_targets);
    document.body.dataset.view = getView();
    document.body.classList.toggle("without-chart", !hasChart);
    for (const view of VIEWS) getElement(`to-${view}`).ariaPressed = String(view === getView());
  });
}
