// The region panel: the stable region's bounds, the step buttons and the lenders.

import { bindPanel } from "./api.js";
import { createElement, createLinkButton, getElement, replaceChildren } from "./dom.js";
import { capitalize, formatCount, formatMeasureName, formatNumber, formatSetting } from "./format.js";
import { setOverlays, toOverlayRow } from "./map.js";
import { buildRulesViewQuery, getThresholdParameter, getYMeasure, REGION_PARAMETERS, state, subscribe, updateState } from "./state.js";

const STEP_BUTTONS = [
  { direction: "more", axis: "support", arrow: "←" },
  { direction: "fewer", axis: "support", arrow: "→" },
  { direction: "more", axis: "y", arrow: "↓" },
  { direction: "fewer", axis: "y", arrow: "↑" },
].map((button) => ({ ...button, element: getElement(`${button.direction}-${button.axis}`) }));

const panel = getElement("region");
/** Buttons that were clicked during a request. Each step needs the previous step's region. */
const pendingClicks = [];
/** The last response of api/region. */
let region = null;
let isIndexNonRedundant;

/** @param {object} summary The response of api/summary. */
export function initRegion(summary) {
  isIndexNonRedundant = summary.is_non_redundant;
  bindPanel("region", panel, () => buildRulesViewQuery(REGION_PARAMETERS), renderPanel);
  for (const button of STEP_BUTTONS) {
    button.element.onclick = () => {
      pendingClicks.push(button);
      if (panel.ariaBusy !== "true") applyNextStep();
    };
  }
  subscribe(renderStepButtons);
}

/** Return the measure that a step button changes, and its next threshold if there is one. */
function getStep({ direction, axis }) {
  const measure = axis === "support" ? axis : getYMeasure();
  return { measure, threshold: region?.steps[measure]?.[direction] };
}

/** Apply the first pending click that has a next threshold, and discard those before it. */
function applyNextStep() {
  while (pendingClicks.length) {
    const { measure, threshold } = getStep(pendingClicks.shift());
    if (threshold) {
      updateState({ [getThresholdParameter(measure)]: threshold.exact });
      return;
    }
  }
}

function renderStepButtons() {
  for (const button of STEP_BUTTONS) {
    const { threshold } = getStep(button);
    button.element.textContent = formatStepLabel(button, threshold);
    // `disabled` would remove the keyboard focus at the last step.
    button.element.ariaDisabled = String(!threshold);
  }
}

function formatStepLabel({ direction, arrow }, threshold) {
  // An added rule can make several others redundant, so the non-redundant count is not monotonic.
  if (isIndexNonRedundant || state.get("non_redundant") === "1") {
    return threshold ? `${arrow} ${direction === "more" ? "Lower" : "Raise"} to ${threshold.text}` : "No further change";
  }
  return threshold ? `${arrow} ${capitalize(direction)} rules at ${threshold.text}` : `No step to ${direction} rules`;
}

function renderPanel(data, isCurrent) {
  region = data;
  for (const button of document.querySelectorAll(".nearest")) renderNearestButton(button, region?.nearest);
  getElement("below-floors").hidden = !region?.is_below_floors;
  if (region) renderRegion(isCurrent);
  else setOverlays({ setting: [], region: [], lenders: [] });
  if (isCurrent) applyNextStep();
}

/** @param {Object<string, {exact: string, text: string}>|null} nearest The thresholds to lower, by measure. */
function renderNearestButton(button, nearest) {
  const entries = Object.entries(nearest ?? {});
  const description = entries.map(([measure, { text }]) => `${formatMeasureName(measure)} ${text}`).join(", ");
  button.hidden = entries.length === 0;
  button.textContent = `Go to the nearest rules, at ${description}`;
  button.onclick = () => updateState(Object.fromEntries(entries.map(([measure, { exact }]) => [getThresholdParameter(measure), exact])));
}

/** @param {boolean} isCurrent If false, a drag has moved on, so the setting's marker stays. */
function renderRegion(isCurrent) {
  const lenders = region.lenders ?? [];
  const overlays = { region: [region.rectangle], lenders: lenders.map(toOverlayRow) };
  if (isCurrent) overlays.setting = [region.point];
  setOverlays(overlays);
  getElement("region-name").textContent = describeRegion(region);
  replaceChildren(getElement("bounds"), Object.entries(region.bounds).map(createBoundsLine));
  renderStepButtons();
  getElement("lenders-title").hidden = lenders.length === 0;
  getElement("lender-count").textContent = formatCount(lenders.length, "direct lender");
  replaceChildren(getElement("lenders"), lenders.map(createLenderEntry));
}

/** Return the heading's suffix. `lenders` is null if filters are set. */
function describeRegion({ region_id: regionId, total_rules: totalCount, own_rules: ownCount, lenders }) {
  if (!totalCount) return "has no rules";
  if (isIndexNonRedundant) return lenders && ownCount ? `#${regionId}` : "";
  const total = formatCount(totalCount, "rule");
  if (!lenders) return `of the ${total} that pass the filters`;
  if (!ownCount) return `owns none of the ${total} at this setting`;
  return `#${regionId} owns ${formatNumber(ownCount)} of the ${total} at this setting`;
}

function createBoundsLine([measure, rangeText]) {
  const name = createElement("b", {}, formatMeasureName(measure));
  const content = rangeText === "any" ? ["any ", name] : [name, ` ${rangeText}`];
  return createElement("p", {}, "The same for ", ...content);
}

function createLenderEntry(lender) {
  const link = createLinkButton(`#${lender.region_id}`, () => updateState(lender.exact));
  return createElement("li", {}, link, ` owns ${formatCount(lender.own_rules, "rule")} at ${formatSetting(lender)}`);
}
