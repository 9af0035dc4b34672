// The item panel: the page of one item, or the items that a typed text may mean.

import { bindRequest, bindSection } from "./api.js";
import { createElement, createNote, createTable, getElement, replaceChildren } from "./dom.js";
import { createItemChip, openItem } from "./elements.js";
import { basketNoun, basketsNoun, capitalize, formatCount, formatNumber } from "./format.js";
import { ITEM_SECTIONS } from "./item_sections.js";
import { createMessageNodes } from "./messages.js";
import { buildQuery, CLOSE_DETAIL_CHANGES, notifyListeners, state, subscribe, updateState } from "./state.js";
import { enableSuggestions } from "./suggestions.js";

const panel = getElement("item");
const itemInput = getElement("item-query");
/** The item that the panel shows, with the value of `focus` that it was found for. */
let shownItem = null;

/** @param {object} summary The response of api/summary. */
export function initItem(summary) {
  const getItemQuery = () => (state.has("focus") ? buildQuery(["focus"]) : null);
  subscribe(() => {
    panel.hidden = !state.has("focus");
    getElement("item-sections").hidden = !getSectionQuery();
  });
  bindRequest("item", getElement("item-title"), getItemQuery, renderItem);
  for (const endpoint of summary.item_sections) addSection(endpoint);
  getElement("close-item").onclick = closeItem;
  addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && state.has("focus")) closeItem();
  });
  getElement("item-rules").onclick = () => showItemRules(summary.floors);
  enableSuggestions(itemInput, (item) => submitItem(item.name));
  getElement("item-form").onsubmit = (event) => {
    event.preventDefault();
    submitItem(itemInput.value.trim());
  };
}

function submitItem(text) {
  if (text) openItem(text);
  itemInput.value = "";
}

function addSection(endpoint) {
  const { title, createNodes } = ITEM_SECTIONS[endpoint];
  const section = createElement("div", { id: endpoint, className: "section" });
  getElement("item-sections").append(createElement("h3", {}, title), section);
  bindSection(endpoint, section, getSectionQuery, createNodes);
}

/** Return the query of the sections, or null until the item is known to be in some basket. */
function getSectionQuery() {
  if (!shownItem?.basket_count || shownItem.focus !== state.get("focus")) return null;
  return String(new URLSearchParams({ focus: shownItem.name }));
}

function closeItem() {
  updateState({ focus: null });
}

/** Switch to the rules view at the floors, with the open item as the only search. */
function showItemRules(floors) {
  const removals = { antecedent: null, consequent: null, view: "rules", ascending: null };
  updateState({ ...CLOSE_DETAIL_CHANGES, ...removals, ...floors.exact, item: shownItem.term, sort: "leverage" });
}

function renderItem(data, error, isCurrent) {
  if (!isCurrent) return;
  shownItem = data?.item ? { ...data.item, focus: state.get("focus") } : null;
  let [title, body] = [[], []];
  if (error) body = [createElement("p", { className: "failure" }, ...createMessageNodes(error.message, error.command))];
  else if (shownItem) [title, body] = [[createItemChip(shownItem.label)], [createNote(describeBasketCount(shownItem.basket_count))]];
  else if (data) [title, body] = createChoiceNodes(data);
  replaceChildren(getElement("item-title"), title);
  replaceChildren(getElement("item-body"), body);
  getElement("item-rules").hidden = !shownItem?.basket_count;
  panel.scrollTop = 0;
  if (shownItem) notifyListeners();
}

function describeBasketCount(count) {
  if (basketNoun === "customer") return `${formatCount(count, "customer")} bought it.`;
  return count ? `It is in ${formatCount(count, basketNoun)}.` : `It is in none of these ${basketsNoun}.`;
}

/** Return the title and the body that offer the `choices` for a text. */
function createChoiceNodes({ text, choices, omitted_count: omittedCount }) {
  if (!choices.length) return [[`No item matches “${text}”`], [createNote("Check the spelling, or type a part of its name.")]];
  const rows = choices.map(({ label, name, basket_count: count }) => [createItemChip(label, name), formatNumber(count)]);
  const footer = omittedCount ? createNote(`and ${formatNumber(omittedCount)} more. Type more of the name.`) : "";
  return [[`Which item is “${text}”?`], [createTable(["Item", capitalize(basketsNoun)], rows), footer]];
}
