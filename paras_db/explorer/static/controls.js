// The controls of the rules view: threshold inputs, vertical axis dropdown, checkboxes and pin button.

import { fetchJson } from "./api.js";
import { getElement, replaceChildren } from "./dom.js";
import { createMeasureOptions } from "./elements.js";
import { capitalize, formatMeasureName } from "./format.js";
import { buildQuery, getYMeasure, SETTING_PARAMETERS, state, subscribe, updateState } from "./state.js";

// The id of each of these inputs is the name of its parameter.
const CHECKBOX_PARAMETERS = ["non_redundant", "productive"];
const THRESHOLD_PARAMETERS = [...SETTING_PARAMETERS, "least"];
const CONTROL_LABELS = { non_redundant: "Non-redundant", productive: "Productive", antecedent: "“If” has", y: "Upward" };
const UNPIN_CHANGES = { pin_support: null, pin_confidence: null, change: null };
/** Measures whose value is 1, not 0, for independent sides. */
const RATIO_MEASURES = ["lift", "conviction"];

/** @param {object} summary The response of api/summary. */
export function initControls(summary) {
  for (const name of THRESHOLD_PARAMETERS) {
    getElement(name).onchange = ({ target }) => updateState({ [name]: target.value.trim() });
  }
  for (const name of CHECKBOX_PARAMETERS) {
    getElement(name).onchange = ({ target }) => updateState({ [name]: target.checked ? 1 : null });
  }
  replaceChildren(getElement("y"), createMeasureOptions(summary.measures.filter((measure) => measure !== "support")));
  getElement("y").onchange = ({ target }) => setYMeasure(target.value);
  getElement("pin").onclick = () => (state.has("pin_support") ? updateState(UNPIN_CHANGES) : pinSetting());
  subscribe(() => renderControls(summary));
  describeUnavailableControls(summary);
}

/** State why the index does not support some controls, below them and in their tooltips. */
function describeUnavailableControls({ disabled_controls: disabledControls, implied_filters: impliedFilters }) {
  const reasonByName = { ...disabledControls, ...impliedFilters };
  const names = Object.keys(CONTROL_LABELS).filter((name) => name in reasonByName);
  const note = getElement("scope-note");
  note.hidden = names.length === 0;
  if (names.length) note.textContent = `${reasonByName[names[0]]} So these are disabled: ${names.map((name) => CONTROL_LABELS[name]).join(", ")}.`;
  for (const name of [...CHECKBOX_PARAMETERS, "y"]) {
    if (name in reasonByName) getElement(name).closest("label").title = reasonByName[name];
  }
  getElement("side").querySelector("[value=antecedent]").disabled = "antecedent" in disabledControls;
}

function setYMeasure(measure) {
  if (measure === "confidence") updateState({ y: null, least: null });
  else updateState({ y: measure, least: RATIO_MEASURES.includes(measure) ? 1 : 0, ...UNPIN_CHANGES });
}

async function pinSetting() {
  // For an invalid setting, the region panel has already shown the error.
  const region = await fetchJson("region", buildQuery(SETTING_PARAMETERS)).catch(() => null);
  if (!region) return;
  const { support, confidence } = region.setting.exact;
  updateState({ pin_support: support, pin_confidence: confidence, change: "changed" });
}

/** Write `value` only if it has changed, so that a late response does not erase text being typed. */
function renderThreshold(input, value) {
  if (input.defaultValue !== value) input.value = input.defaultValue = value;
}

/** A control that the index does not support stays enabled while the address sets it, so that it can be undone. */
function renderControls({ disabled_controls: disabledControls, implied_filters: impliedFilters }) {
  const yMeasure = getYMeasure();
  for (const name of THRESHOLD_PARAMETERS) renderThreshold(getElement(name), state.get(name) ?? "");
  for (const name of CHECKBOX_PARAMETERS) {
    const checkbox = getElement(name);
    checkbox.checked = name in impliedFilters || state.get(name) === "1";
    checkbox.disabled = name in impliedFilters || (name in disabledControls && !checkbox.checked);
  }
  getElement("y").disabled = "y" in disabledControls && yMeasure === "confidence";
  getElement("y").value = yMeasure;
  getElement("least").ariaLabel = capitalize(formatMeasureName(yMeasure));
  getElement("least-label").hidden = yMeasure === "confidence";
  getElement("pin").hidden = yMeasure !== "confidence";
  getElement("pin").textContent = state.has("pin_support") ? "Unpin" : "Pin to compare";
}
