// The rule count, the tabs that compare with the pinned setting, and pagination.

import { bindPanel } from "./api.js";
import { createElement, getElement, replaceChildren } from "./dom.js";
import { formatCount, formatNumber, formatSetting } from "./format.js";
import { setOverlays, toOverlayRow } from "./map.js";
import { buildRulesViewQuery, COUNT_PARAMETERS, state, subscribe, updateState } from "./state.js";

/** The last response of api/counts. */
let counts = null;
let pageSize;

/** @param {object} summary The response of api/summary. */
export function initCounts(summary) {
  pageSize = summary.page_size;
  bindPanel("counts", getElement("counts"), () => buildRulesViewQuery(COUNT_PARAMETERS), renderCounts);
  subscribe(renderNavigation);
}

function renderCounts(data) {
  counts = data;
  setOverlays({ pin: counts?.pinned_setting ? [toOverlayRow(counts.pinned_setting)] : [] });
  if (counts) renderHeadline(counts);
  renderNavigation();
}

function renderHeadline({ matching, total, hidden }) {
  let note = matching < total ? `of ${formatNumber(total)} at this setting` : "at this setting";
  if (hidden) note += `; ${formatNumber(hidden)} hidden as redundant`;
  getElement("count").textContent = formatCount(matching, "rule");
  getElement("count-note").textContent = note;
}

/** Render the comparison tabs, the range of rows, and the page buttons. */
function renderNavigation() {
  replaceChildren(getElement("comparison"), counts?.pinned_setting ? createComparisonTabs() : []);
  const rowCount = counts?.[state.get("change") ?? "matching"] ?? 0;
  const pageCount = Math.ceil(rowCount / pageSize);
  const page = Number(state.get("page") ?? 1);
  const firstRow = (page - 1) * pageSize + 1;
  const lastRow = Math.min(rowCount, page * pageSize);
  getElement("range").textContent =
    firstRow <= lastRow ? `${formatNumber(firstRow)}–${formatNumber(lastRow)} of ${formatNumber(rowCount)}` : "";
  setTargetPage(getElement("previous"), page > 1 ? Math.max(1, Math.min(page - 1, pageCount)) : null);
  setTargetPage(getElement("next"), page < pageCount ? page + 1 : null);
}

/**
 * @param {HTMLButtonElement} button
 * @param {number|null} page Null disables the button.
 */
function setTargetPage(button, page) {
  button.ariaDisabled = String(page === null);
  button.onclick = page === null ? null : () => updateState({ page: page > 1 ? page : null });
}

function createComparisonTabs() {
  const createTab = (change, text) => {
    const ariaPressed = String(state.get("change") === change);
    return createElement("button", { ariaPressed, onclick: () => updateState({ change }) }, text);
  };
  return [
    createTab(null, "All rules"),
    ...["changed", "gained", "lost"].map((change) => createTab(change, `${formatNumber(counts[change])} ${change}`)),
    createElement("span", { className: "note" }, `since ◆ ${formatSetting(counts.pinned_setting)}`),
  ];
}
