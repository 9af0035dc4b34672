// The view that lists what is stronger and weaker in a slice than in the other baskets.

import { bindSection } from "./api.js";
import { createBars } from "./bars.js";
import { createElement, createNote, getElement } from "./dom.js";
import { createDetailsButton, createRuleNodes, markRuleEntry } from "./elements.js";
import { basketsNoun, capitalize, formatCount, formatNumber } from "./format.js";
import { getView } from "./state.js";

const PHRASE_BY_OTHER_CHANGE = {
  same: "no clear difference",
  base_rate: "a difference only because an item sells more or less",
  not_sold: "an item that is sold only here, or only elsewhere",
};

/** @param {object} summary The response of api/summary. */
export function initChanges(summary) {
  bindSection("changes", getElement("change-lists"), () => (summary.is_slice && getView() === "changes" ? "" : null), createChangeNodes);
}

function createChangeNodes(data) {
  const comparedCount = Object.values(data.counts).reduce((sum, count) => sum + count, 0);
  if (!comparedCount) return [createNote(`Neither this slice nor the other ${basketsNoun} have a finding to compare.`)];
  const otherPhrases = Object.entries(PHRASE_BY_OTHER_CHANGE)
    .filter(([change]) => data.counts[change])
    .map(([change, phrase]) => `${formatNumber(data.counts[change])} with ${phrase}`);
  const omitted = otherPhrases.length ? ` Not listed: ${otherPhrases.join("; ")}.` : "";
  return [
    createNote(`Compared ${formatCount(comparedCount, "finding")}, of this slice and of the other ${basketsNoun}.${omitted}`),
    createElement("div", { className: "columns" }, ...["stronger", "weaker"].map((change) => createChangeList(change, data[change]))),
  ];
}

function createChangeList(change, rules) {
  const content = rules.length
    ? createElement("ol", { className: "entries" }, ...rules.map(createChangeEntry))
    : createNote(`Nothing is clearly ${change} here.`);
  return createElement("div", { id: change }, createElement("h3", {}, `${capitalize(change)} here`), content);
}

function createChangeEntry(rule) {
  const buildBar = (label, { confidence, share, baskets }, kind) => ({ label, value: confidence ?? 0, text: `${share} (${baskets})`, kind });
  const entry = createElement(
    "li",
    {},
    createElement("p", {}, ...createRuleNodes(rule, { clickable: true }), createDetailsButton(rule)),
    createBars([buildBar("Here", rule.here, "main"), buildBar("Elsewhere", rule.elsewhere, "reference")]),
  );
  return markRuleEntry(entry, rule);
}
