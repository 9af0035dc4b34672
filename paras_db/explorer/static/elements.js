// The elements for items, rules and measures that several panels share.

import { createElement, createLinkButton } from "./dom.js";
import { formatMeasureName } from "./format.js";
import { CLOSE_DETAIL_CHANGES, state, updateState } from "./state.js";

/**
 * Open the item panel.
 * @param {string} itemName
 */
export function openItem(itemName) {
  updateState({ ...CLOSE_DETAIL_CHANGES, focus: itemName });
}

/**
 * Open the rule panel.
 * @param {{if: string[], then: string[]}} address From `serialize_sides`.
 */
export function openRule(address) {
  updateState({ ...CLOSE_DETAIL_CHANGES, ...address });
}

/**
 * Return text that is equal for two addresses if they name the same rule.
 * @param {{if: string[], then: string[]}} [address] The default is that of the open rule.
 */
export function getRuleKey(address = { if: state.getAll("if"), then: state.getAll("then") }) {
  return JSON.stringify([address.if.toSorted(), address.then.toSorted()]);
}

/**
 * Make `entry` the list entry of `rule`, which is highlighted while that rule is open.
 * @param {HTMLElement} entry
 * @param {object} rule From `serialize_sides`.
 */
export function markRuleEntry(entry, rule) {
  entry.dataset.rule = getRuleKey(rule.address);
  entry.ariaCurrent = String(entry.dataset.rule === getRuleKey());
  return entry;
}

/**
 * Create the button that opens a rule, or nothing if the index cannot explain it.
 * @param {object} rule From `serialize_sides`, with `has_details` if that may be false.
 */
export function createDetailsButton({ address, has_details: hasDetails = true }) {
  if (!hasDetails) return "";
  const button = createLinkButton("Details", () => openRule(address));
  button.classList.add("details");
  return button;
}

/**
 * Create the chip of an item. With `itemName`, it is a button that opens the item panel.
 * @param {string} label
 * @param {string} [itemName]
 */
export function createItemChip(label, itemName) {
  if (itemName === undefined) return createElement("span", { className: "item" }, label);
  return createElement("button", { className: "item", title: "Open this item", onclick: () => openItem(itemName) }, label);
}

/**
 * Create the chips of one side of a rule.
 * @param {object} rule From `serialize_rule`.
 * @param {"antecedent"|"consequent"} side
 * @param {{clickable?: boolean}} [options]
 */
export function createRuleSide(rule, side, { clickable = false } = {}) {
  const chips = rule[side].map((label, index) => createItemChip(label, clickable ? rule.item_names[side][index] : undefined));
  return createElement("span", { className: side }, ...chips);
}

/**
 * Create both sides of a rule, with an arrow between them.
 * @param {object} rule From `serialize_rule`.
 * @param {{clickable?: boolean}} [options]
 */
export function createRuleNodes(rule, options) {
  return [createRuleSide(rule, "antecedent", options), "→ ", createRuleSide(rule, "consequent", options)];
}

/**
 * Create a dropdown's option for each measure.
 * @param {string[]} measures
 */
export function createMeasureOptions(measures) {
  return measures.map((measure) => createElement("option", { value: measure }, formatMeasureName(measure)));
}
