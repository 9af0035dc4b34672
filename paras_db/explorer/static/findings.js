// The list of findings, and the switch that hides pairs within one category.

import { bindPanel } from "./api.js";
import { createElement, getElement, replaceChildren } from "./dom.js";
import { createFindingEntry } from "./finding_entry.js";
import { formatCount } from "./format.js";
import { createMessageNodes } from "./messages.js";
import { buildQuery, getView, state, subscribe, updateState } from "./state.js";

/** @param {object} summary The response of api/summary. */
export function initFindings(summary) {
  initCategorySwitch(summary);
  bindPanel("findings", getElement("findings"), () => (getView() === "findings" ? buildQuery(["cross_category"]) : null), renderFindings);
}

function initCategorySwitch({ categories, disabled_controls: { cross_category: disabledReason } }) {
  const checkbox = getElement("cross-category");
  const select = getElement("category");
  const reasonNote = getElement("cross-category-reason");
  replaceChildren(select, categories.map((name) => createElement("option", { value: name }, name)));
  select.hidden = Boolean(disabledReason) || categories.length < 2;
  getElement("category-name").textContent = disabledReason || categories.length > 1 ? "category" : categories[0];
  reasonNote.textContent = disabledReason ?? "";
  checkbox.onchange = () => updateState({ cross_category: checkbox.checked ? select.value : null });
  select.onchange = () => updateState({ cross_category: select.value });
  subscribe(() => {
    checkbox.checked = state.has("cross_category");
    checkbox.disabled = Boolean(disabledReason) && !checkbox.checked;
    if (checkbox.checked) select.value = state.get("cross_category");
  });
}

function renderFindings(data) {
  if (!data) return;
  const { findings, empty_message: emptyMessage, unstratified_note: note } = data;
  getElement("finding-count").textContent = formatCount(findings.length, "finding");
  getElement("finding-note").hidden = findings.length < 2;
  replaceChildren(getElement("unstratified-note"), note ? createMessageNodes(note.text, note.command) : []);
  getElement("unstratified-note").hidden = !note;
  getElement("no-findings").textContent = state.has("cross_category")
    ? `No finding joins different values of ${state.get("cross_category")}.`
    : `${emptyMessage} “Rules” lists the rules without that test.`;
  getElement("no-findings").hidden = findings.length > 0;
  replaceChildren(getElement("finding-list"), findings.map(createFindingEntry));
}
