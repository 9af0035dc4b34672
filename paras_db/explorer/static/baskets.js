// The part of the rule panel that needs stored baskets: the trend, segments and example baskets.

import { bindSection } from "./api.js";
import { createElement, createTable, getElement } from "./dom.js";
import { createItemChip } from "./elements.js";
import { basketsNoun, formatNumber } from "./format.js";
import { buildQuery, hasOpenRule, RULE_PARAMETERS, state } from "./state.js";
import { createTrendChart } from "./trend.js";

/** @param {object} summary The response of api/summary. */
export function initBaskets(summary) {
  // An id in the address is about to be replaced by the rule's items.
  const getQuery = () => (summary.keeps_baskets && hasOpenRule() && !state.has("rule") ? buildQuery(RULE_PARAMETERS) : null);
  bindSection("breakdown", getElement("breakdown"), getQuery, createBreakdownNodes);
  bindSection("baskets", getElement("rule-baskets"), getQuery, createBasketNodes);
}

async function createBreakdownNodes(data) {
  return [
    data.period ? await createTrendChart(data, getElement("breakdown").clientWidth) : "",
    createElement("div", { id: "segments" }, ...data.segments.map(createSegmentTable)),
  ];
}

function createBasketNodes(baskets) {
  return [createElement("h3", {}, `The latest ${basketsNoun} with it`), createElement("ul", { id: "examples" }, ...baskets.map(createBasketEntry))];
}

function createSegmentTable({ name, values, omitted_count: omittedCount }) {
  const rows = values.map(({ slice, baskets, share, lift }) => [slice ?? "(none)", baskets, share, lift]);
  const footerText = `and ${formatNumber(omittedCount)} more, none of them larger`;
  const footer = createElement("p", { className: "note", hidden: !omittedCount }, footerText);
  return createElement("div", {}, createTable([name, `In ${basketsNoun}`, "Confidence", "Lift"], rows), footer);
}

/** Create the list entry of a basket: its attributes, and its items that are not in the rule. */
function createBasketEntry({ attributes, item_names: itemNames, labels, omitted_count: omittedCount }) {
  const chips = itemNames.map((name, index) => createItemChip(labels[index], name));
  return createElement(
    "li",
    {},
    createElement("span", { className: "note" }, attributes.join(" · "), attributes.length ? ", " : "", chips.length ? "also with " : "with nothing else"),
    ...chips,
    createElement("span", { className: "note" }, omittedCount ? `and ${formatNumber(omittedCount)} more` : ""),
  );
}
