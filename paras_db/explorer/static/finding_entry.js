// The list entry of one finding.

import { createBars } from "./bars.js";
import { createElement } from "./dom.js";
import { createDetailsButton, createRuleSide, markRuleEntry } from "./elements.js";
import { basketNoun, formatCount } from "./format.js";

/**
 * Create the bar of a rule's observed count.
 * @param {{observed: {value: number, text: string}, customer_count: number|null}} rule
 * @returns {import("./bars.js").Bar}
 */
export function buildObservedBar({ observed, customer_count: customerCount }) {
  const customers = customerCount && basketNoun !== "customer" ? `, ${formatCount(customerCount, "customer")}` : "";
  return { label: "Observed", value: observed.value, text: formatCount(observed.value, basketNoun) + customers, kind: "main" };
}

/** @param {object} finding From `serialize_finding`. */
export function createFindingEntry(finding) {
  const [singular, plural] = finding.is_prediction ? ["predicts ", "predict "] : ["goes with ", "go with "];
  const [antecedent, consequent] = ["antecedent", "consequent"].map((side) => createRuleSide(finding, side, { clickable: true }));
  const entry = createElement(
    "li",
    {},
    createElement("p", {}, antecedent, finding.antecedent.length === 1 ? singular : plural, consequent),
    createBars([buildObservedBar(finding), { label: "Expected", ...finding.expected, kind: "reference" }]),
    createElement("p", { className: "note" }, `${finding.evidence} `, createDetailsButton(finding)),
  );
  return markRuleEntry(entry, finding);
}
