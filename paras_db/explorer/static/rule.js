// The rule panel: one rule's verdict, what each test expects, and its counts and measures.

import { bindSection } from "./api.js";
import { createBars } from "./bars.js";
import { createElement, createTable, getElement, replaceChildren } from "./dom.js";
import { createRuleNodes, getRuleKey } from "./elements.js";
import { buildObservedBar } from "./finding_entry.js";
import { basketsNoun, capitalize, formatMeasureName } from "./format.js";
import { buildQuery, CLOSE_DETAIL_CHANGES, hasOpenRule, replaceState, RULE_PARAMETERS, state, subscribe, updateState } from "./state.js";

const panel = getElement("rule");
let openRuleKey = getRuleKey();

export function initRule() {
  subscribe(renderPanel);
  bindSection("rule", getElement("explanation"), () => (hasOpenRule() ? buildQuery(RULE_PARAMETERS) : null), createExplanationNodes);
  getElement("close-rule").onclick = closeRule;
  addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && hasOpenRule()) closeRule();
  });
}

/** Open or close the panel at once, so that no response moves the keyboard focus later. */
function renderPanel() {
  panel.hidden = !hasOpenRule();
  if (openRuleKey === getRuleKey()) return;
  openRuleKey = getRuleKey();
  for (const entry of document.querySelectorAll("[data-rule]")) entry.ariaCurrent = String(entry.dataset.rule === openRuleKey);
  getElement("rule-title").replaceChildren();
  getElement("rule-numbers").replaceChildren();
  if (panel.hidden) return;
  panel.focus({ preventScroll: true });
  panel.scrollTop = 0;
  getOpenEntry()?.scrollIntoView({ block: "nearest" });
}

function closeRule() {
  getOpenEntry()?.querySelector(".link")?.focus();
  updateState(CLOSE_DETAIL_CHANGES);
}

/** Return the open rule's entry in the current view, if it is listed. */
function getOpenEntry() {
  return [...document.querySelectorAll('[data-rule][aria-current="true"]')].find((entry) => entry.offsetParent);
}

function createExplanationNodes(rule) {
  if (state.has("rule")) replaceState({ ...CLOSE_DETAIL_CHANGES, ...rule.address });
  replaceChildren(getElement("rule-title"), createRuleNodes(rule, { clickable: true }));
  replaceChildren(getElement("rule-numbers"), [createContingencyTable(rule.contingency_table), createMeasureList(rule)]);
  return [
    createElement("p", { id: "sentence" }, rule.sentence),
    createElement("p", { id: "verdict", className: rule.passes_tests ? "passes" : "" }, rule.verdict),
    rule.tests.length ? createTestBars(rule) : "",
  ];
}

/** Create a bar for the observed count, and one for the count that each test expects. */
function createTestBars(rule) {
  const expectedBars = rule.tests.map(({ label, expected, explains_rule: explainsRule }) => ({
    label: `Expected from ${label}`,
    value: expected.value,
    text: explainsRule ? `${expected.text}, which can explain it` : expected.text,
    kind: explainsRule ? "warning" : "reference",
  }));
  return Object.assign(createBars([buildObservedBar(rule), ...expectedBars]), { id: "tests" });
}

function createContingencyTable(counts) {
  const rows = [
    ["with “if”", counts.both_sides, counts.antecedent_only],
    ["without", counts.consequent_only, counts.neither_side],
  ];
  return createTable([capitalize(basketsNoun), "with “then”", "without"], rows);
}

/** List the measures, except for those that the contingency table implies. */
function createMeasureList(rule) {
  const measures = Object.entries(rule.measures).filter(([name]) => !/_(count|support)$/.test(name));
  const entries = [...measures, ["productive", rule.productive]].map(([name, value]) =>
    createElement("div", {}, createElement("dt", {}, formatMeasureName(name)), createElement("dd", {}, value)),
  );
  return createElement("dl", {}, ...entries);
}
