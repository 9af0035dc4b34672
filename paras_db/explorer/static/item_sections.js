// The sections of an item's page, by the name of their endpoint.

import { createElement, createNote, createTable } from "./dom.js";
import { createDetailsButton, createItemChip, createRuleSide } from "./elements.js";
import { createFindingEntry } from "./finding_entry.js";
import { basketsNoun, formatCount, formatNumber } from "./format.js";

export const ITEM_SECTIONS = {
  recommendations: { title: "What goes with it", createNodes: createRecommendationNodes },
  "item-findings": { title: "Findings with it", createNodes: createFindingNodes },
  substitutes: { title: "What replaces it", createNodes: createSubstituteNodes },
  sequences: { title: "What its customers buy next", createNodes: createSequenceNodes },
  repurchases: { title: "How often they buy it again", createNodes: createRepurchaseNodes },
};

function createRecommendationNodes({ rules, empty_message: emptyMessage }) {
  if (!rules.length) return [createNote(emptyMessage)];
  const rows = rules.map((rule) => [createRuleSide(rule, "consequent", { clickable: true }), rule.baskets, rule.share, rule.lift, createDetailsButton(rule)]);
  return [createTable(["Item", `In ${basketsNoun}`, "Share", "Lift", ""], rows)];
}

function createFindingNodes({ findings }) {
  if (!findings.length) return [createNote("No finding has it.")];
  return [createElement("ol", { className: "entries" }, ...findings.map(createFindingEntry))];
}

function createSubstituteNodes({ category, substitutes }) {
  const subject = category ? `item of its ${category}` : "item";
  if (!substitutes.length) return [createNote(`No ${subject} is bought with it clearly less often than expected.`)];
  const rows = substitutes.map(({ label, name, observed, expected }) => [createItemChip(label, name), observed.text, expected.text]);
  return [createTable([`An ${subject} seldom bought with it`, "Together", "Expected"], rows)];
}

function createSequenceNodes({ within_days: withinDays, sequences }) {
  const period = `within ${formatCount(withinDays, "day")}`;
  if (!sequences.length) return [createNote(`No item follows it ${period} clearly more often than expected.`)];
  const rows = sequences.map((row) => [
    createRuleSide(row, "consequent", { clickable: true }),
    row.baskets,
    row.expected.text,
    formatCount(row.median_days, "day"),
  ]);
  return [createTable([`First bought ${period}`, "Customers", "Expected", "Median"], rows)];
}

function createRepurchaseNodes(data) {
  const days = formatCount(data.within_days, "day");
  if (!data.customer_count) return [createNote("None of its orders has both a customer and a date.")];
  const bought = `${formatCount(data.customer_count, "customer")} bought it.`;
  if (!data.observed_count) return [createNote(`${bought} The orders end less than ${days} later, so it is too early to tell.`)];
  const median = data.repurchase_count ? `, after a median of ${formatCount(data.median_days, "day")}` : "";
  const text =
    `${bought} Of the ${formatNumber(data.observed_count)} who first did so at least ${days} before the last order, ` +
    `${formatNumber(data.repurchase_count)} (${data.share}) bought it again within ${days}${median}.`;
  return [createElement("p", {}, text)];
}
