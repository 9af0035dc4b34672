// The form that selects a slice and a level. Each selection is mined into a temporary index with
// its own floors and rule ids, so submitting the form loads another page.

import { createElement, getElement, replaceChildren } from "./dom.js";
import { createMessageNodes } from "./messages.js";
import { CLOSE_DETAIL_CHANGES, getView, isSliceParameter, SEARCH_PARAMETERS, SETTING_PARAMETERS, state } from "./state.js";

/** The parameters that name items or categories, which another level does not have. */
const LEVEL_DEPENDENT_PARAMETERS = [...SEARCH_PARAMETERS, ...Object.keys(CLOSE_DETAIL_CHANGES), "cross_category"];
const form = getElement("slices");
/** The setting that the page chose for these baskets, if they could be mined. */
let initialSetting = {};

/** @param {object} file The response of api/file. */
export function initSliceForm(file) {
  renderFields(file);
  form.onsubmit = (event) => {
    event.preventDefault();
    form.ariaBusy = "true";
    location.assign(`?${buildSliceQuery()}`);
  };
  // The browser's page cache restores the form as it was submitted, which is not this page's slice.
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) renderFields(file);
  });
  const note = file.initial_slice;
  getElement("initial-slice").hidden = !note;
  if (note) replaceChildren(getElement("initial-slice"), createMessageNodes(note.text, note.command));
}

/** @param {object} summary The response of api/summary. */
export function recordInitialSetting(summary) {
  initialSetting = summary.initial_setting.exact;
}

function renderFields(file) {
  const fields = file.segments.map((segment) => [segment.name, createSegmentSelect(segment, Boolean(file.initial_slice))]);
  if (file.date_range) fields.push(["From", createDateInput("from", file.date_range)], ["to", createDateInput("to", file.date_range)]);
  if (file.levels.length) fields.push(["Level", createModeSelect("level", "items", file.levels, file.initial_level)]);
  if (file.groupings.length) fields.push(["Count", createModeSelect("group_by", "order", file.groupings, file.initial_grouping, "each ")]);
  const labels = fields.map(([text, input]) => createElement("label", {}, `${text} `, input));
  replaceChildren(form, labels.length ? [...labels, createElement("button", {}, "Apply")] : []);
  form.ariaBusy = "false";
}

/** Return the current address with the form's slice. Only the page number is dropped. */
function buildSliceQuery() {
  const query = new URLSearchParams();
  for (const { name, value, dataset } of form.querySelectorAll("[name]")) {
    if (value && value !== dataset.defaultValue) query.append(name, value);
  }
  const droppedNames = ["page", "view"];
  if (query.get("level") !== state.get("level")) droppedNames.push(...LEVEL_DEPENDENT_PARAMETERS);
  // A setting that the user has neither chosen nor has in view may not suit the new slice.
  const isInitialSetting = SETTING_PARAMETERS.every((name) => state.get(name) === initialSetting[name]);
  if (isInitialSetting && getView() !== "rules") droppedNames.push(...SETTING_PARAMETERS);
  for (const [name, value] of state) {
    if (!isSliceParameter(name) && !droppedNames.includes(name)) query.append(name, value);
  }
  query.set("view", getView());
  return query;
}

function createSegmentSelect({ name, values }, hasInitialSlice) {
  if (!hasInitialSlice) return createSelect(`in.${name}`, "all", values);
  return values.length === 1 ? createFixedSelect(`in.${name}`, values[0]) : createSelect(`in.${name}`, "all in the slice", values);
}

/** Create the dropdown of a level or a grouping. `initialValue` is the one that started the explorer. */
function createModeSelect(name, defaultValue, values, initialValue, prefix = "") {
  const otherValues = values.filter((value) => value !== initialValue);
  const defaultLabel = prefix + (initialValue ?? defaultValue);
  return otherValues.length ? createSelect(name, defaultLabel, otherValues, prefix) : createFixedSelect(name, defaultLabel);
}

function createFixedSelect(name, label) {
  return Object.assign(createSelect(name, label, []), { disabled: !state.has(name), title: "Chosen when the explorer was started." });
}

/** Create a dropdown of `values`, plus the URL's value if the server did not list it. */
function createSelect(name, defaultLabel, values, prefix = "") {
  const allValues = [...new Set([...values, ...state.getAll(name)])];
  const options = allValues.map((value) => createElement("option", { value }, prefix + value));
  const select = createElement("select", { name }, createElement("option", { value: "" }, defaultLabel), ...options);
  select.value = state.get(name) ?? "";
  return select;
}

function createDateInput(name, [min, max]) {
  const defaultValue = name === "from" ? min : max;
  const input = createElement("input", { name, type: "date", min, max, value: state.get(name) ?? defaultValue });
  input.dataset.defaultValue = defaultValue;
  return input;
}
