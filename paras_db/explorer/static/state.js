// The page's state, which is the query string of its URL.

export const SETTING_PARAMETERS = ["support", "confidence"];
export const SEARCH_PARAMETERS = ["item", "antecedent", "consequent"];
export const FILTER_PARAMETERS = [...SEARCH_PARAMETERS, "productive"];
/** Each list has the parameters that one panel depends on, and extends the previous list. */
export const REGION_PARAMETERS = [...SETTING_PARAMETERS, "y", "least", ...FILTER_PARAMETERS];
export const COUNT_PARAMETERS = [...REGION_PARAMETERS, "non_redundant", "pin_support", "pin_confidence"];
export const TABLE_PARAMETERS = [...COUNT_PARAMETERS, "change", "sort", "ascending"];
/** A rule's items, which identify it in any version or slice of the index, or else its id. */
export const RULE_PARAMETERS = ["if", "then", "rule"];
export const CLOSE_DETAIL_CHANGES = { if: null, then: null, rule: null, focus: null };
const VIEW_PARAMETERS = [...TABLE_PARAMETERS, ...RULE_PARAMETERS, "page", "focus", "view", "cross_category"];

/** @typedef {Object<string, string|number|string[]|null>} StateChanges Null removes a parameter. */

export let state = new URLSearchParams(location.search);
const listeners = [];

/** Call every listener, as after a change of the state. */
export function notifyListeners() {
  for (const listener of listeners) listener();
}

/**
 * Return whether a parameter selects the baskets to mine. Changing one reloads the page.
 * @param {string} name
 */
export function isSliceParameter(name) {
  return ["from", "to", "level", "group_by"].includes(name) || name.startsWith("in.");
}

/** @returns {"findings"|"changes"|"rules"} */
export function getView() {
  return ["findings", "changes"].includes(state.get("view")) ? state.get("view") : "rules";
}

export function isRulesView() {
  return getView() === "rules";
}

export function hasOpenRule() {
  return RULE_PARAMETERS.some((name) => state.has(name));
}

/** Return the measure on the map's vertical axis. */
export function getYMeasure() {
  return state.get("y") ?? "confidence";
}

/**
 * Return the name of the parameter that stores the threshold on a measure.
 * @param {string} measure
 */
export function getThresholdParameter(measure) {
  return SETTING_PARAMETERS.includes(measure) ? measure : "least";
}

/**
 * Call `listener` now, and after every change of the state.
 * @param {() => void} listener
 */
export function subscribe(listener) {
  listeners.push(listener);
  listener();
}

/**
 * Change the state without a history entry, as during a drag.
 * @param {StateChanges} changes
 */
export function previewState(changes) {
  if (Object.keys(changes).some((name) => TABLE_PARAMETERS.includes(name))) state.delete("page");
  for (const [name, valueOrValues] of Object.entries(changes)) {
    state.delete(name);
    for (const value of [valueOrValues ?? []].flat()) state.append(name, value);
  }
  notifyListeners();
}

/** Add a history entry if the state differs from the URL. */
export function commitState() {
  if (`?${state}` !== location.search) history.pushState(null, "", `?${state}`);
}

/**
 * Change the state and add a history entry.
 * @param {StateChanges} changes
 */
export function updateState(changes) {
  previewState(changes);
  commitState();
}

/**
 * Change the state in the current history entry, to another form of the same address.
 * @param {StateChanges} changes
 */
export function replaceState(changes) {
  previewState(changes);
  history.replaceState(null, "", `?${state}`);
}

/** Remove the unknown parameters from the state, and return their names. */
export function removeUnknownParameters() {
  const names = [...new Set(state.keys())];
  const unknownNames = names.filter((name) => !VIEW_PARAMETERS.includes(name) && !isSliceParameter(name));
  for (const name of unknownNames) state.delete(name);
  return unknownNames;
}

/** Open the findings if the URL has neither a view nor a table parameter. */
export function applyDefaultView() {
  if (!state.has("view") && !TABLE_PARAMETERS.some((name) => state.has(name))) state.set("view", "findings");
}

/**
 * Set the thresholds that the URL omits.
 * @param {{support: string, confidence: string}} defaultSetting
 */
export function applyDefaultSetting(defaultSetting) {
  for (const [name, value] of Object.entries(defaultSetting)) {
    if (!state.has(name)) state.set(name, value);
  }
  history.replaceState(null, "", `?${state}`);
}

/**
 * Return a query string with the current values of the parameters `names`.
 * @param {string[]} names
 */
export function buildQuery(names) {
  return String(new URLSearchParams([...state].filter(([name]) => names.includes(name))));
}

/**
 * Return `buildQuery(names)` in the rules view, and null in the findings view.
 * @param {string[]} names
 */
export function buildRulesViewQuery(names) {
  return isRulesView() ? buildQuery(names) : null;
}

addEventListener("popstate", () => {
  state = new URLSearchParams(location.search);
  notifyListeners();
});
