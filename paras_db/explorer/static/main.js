// The entry point: load the index's metadata, and initialize each panel.

import { commonParameters, fetchJson } from "./api.js";
import { initBaskets } from "./baskets.js";
import { initChanges } from "./changes.js";
import { initControls } from "./controls.js";
import { initCounts } from "./counts.js";
import { getElement } from "./dom.js";
import { initExport } from "./export.js";
import { initFindings } from "./findings.js";
import { setBasketNoun } from "./format.js";
import { initItem } from "./item.js";
import { initMap } from "./map.js";
import { renderNotice, setError } from "./messages.js";
import { initNetwork } from "./network.js";
import { initRedundancy } from "./redundancy.js";
import { initRegion } from "./region.js";
import { initRule } from "./rule.js";
import { initSearch } from "./search.js";
import { initSliceForm, recordInitialSetting } from "./slices.js";
import { applyDefaultSetting, applyDefaultView, isSliceParameter, removeUnknownParameters, state } from "./state.js";
import { initTable } from "./table.js";
import { initViews } from "./views.js";

/** `initViews` is first, because the charts measure the layout that it selects. */
const INITIALIZERS = [
  initViews,
  recordInitialSetting,
  initControls,
  initSearch,
  initExport,
  initFindings,
  initNetwork,
  initChanges,
  initItem,
  initMap,
  initRegion,
  initCounts,
  initTable,
  initRule,
  initRedundancy,
  initBaskets,
];
const summaryLine = getElement("summary");

try {
  renderNotice(removeUnknownParameters());
  applyDefaultView();

  const file = await fetchJson("file");
  commonParameters.set("etag", file.etag);
  document.title = `${file.name} · paras-db`;
  getElement("name").textContent = file.name;
  initSliceForm(file);

  if ([...state.keys()].some(isSliceParameter)) summaryLine.textContent = "Mining these baskets…";
  const summary = await fetchJson("summary");
  summaryLine.textContent = summary.description;
  setBasketNoun(summary.basket_noun);
  applyDefaultSetting(summary.initial_setting.exact);
  for (const initialize of INITIALIZERS) initialize(summary, file);
} catch (error) {
  summaryLine.textContent = "";
  setError("summary", error);
} finally {
  summaryLine.ariaBusy = "false";
}
