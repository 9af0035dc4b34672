// The rule table: one page of rules, and its sort order.

import { bindPanel } from "./api.js";
import { createElement, getElement, replaceChildren } from "./dom.js";
import { createMeasureOptions, createRuleSide, markRuleEntry, openRule } from "./elements.js";
import { setSqlAvailable } from "./export.js";
import { capitalize, formatMeasureName } from "./format.js";
import { buildRulesViewQuery, getYMeasure, state, subscribe, TABLE_PARAMETERS, updateState } from "./state.js";

const DEFAULT_COLUMNS = ["support_count", "support", "confidence", "lift"];
const panel = getElement("rule-table");
let indexHasRules;

/** @param {object} summary The response of api/summary. */
export function initTable(summary) {
  indexHasRules = summary.rule_count > 0;
  const sortSelect = getElement("sort");
  replaceChildren(sortSelect, createMeasureOptions(summary.measures));
  sortSelect.onchange = () => updateState({ sort: sortSelect.value, ascending: null });
  bindPanel("rules", panel, () => buildRulesViewQuery([...TABLE_PARAMETERS, "page"]), renderPage);
  subscribe(() => {
    sortSelect.value = state.get("sort") ?? "lift";
  });
}

function renderPage(page) {
  getElement("export").toggleAttribute("data-failed", !page);
  if (!page) return;
  setSqlAvailable(page.has_sql);
  const measures = [...new Set([...DEFAULT_COLUMNS, getYMeasure(), page.sort])];
  const textHeadings = ["Rule", "If", "Then"].map((title, index) => createElement("th", { className: index ? "side" : "id" }, title));
  const measureHeadings = measures.map((measure) => createMeasureHeading(measure, page));
  replaceChildren(getElement("headings"), [...textHeadings, ...measureHeadings]);
  replaceChildren(getElement("rules"), page.rules.map((rule) => createRuleRow(rule, measures)));
  getElement("empty-state").hidden = page.rules.length > 0;
  getElement("empty-reason").textContent = describeEmptyPage();
  panel.scrollTop = 0;
}

/** Create a heading that sorts by `measure`, descending first. The basket count is not sortable. */
function createMeasureHeading(measure, { sort, ascending }) {
  let title = capitalize(formatMeasureName(measure));
  if (measure === "support_count") return createElement("th", { className: "number" }, title);
  let ariaSort = null;
  if (measure === sort) {
    ariaSort = ascending ? "ascending" : "descending";
    title += ascending ? " ↑" : " ↓";
  }
  const onclick = () => updateState({ sort: measure, ascending: ariaSort === "descending" ? 1 : null });
  return createElement("th", { className: "number", ariaSort }, createElement("button", { className: "plain", onclick }, title));
}

function createRuleRow(rule, measures) {
  const idButton = createElement("button", { className: "link", ariaLabel: `Explain rule ${rule.rule_id}` }, rule.rule_id);
  const changeNodes = rule.change ? [" ", createElement("span", { className: rule.change }, rule.change)] : [];
  const row = createElement(
    "tr",
    { id: `rule-${rule.rule_id}`, onclick: () => openRule(rule.address) },
    createElement("td", { className: "id" }, idButton, ...changeNodes),
    createElement("td", { className: "side" }, createRuleSide(rule, "antecedent")),
    createElement("td", { className: "side" }, createRuleSide(rule, "consequent")),
    ...measures.map((measure) => createElement("td", { className: "number" }, rule.measures[measure])),
  );
  return markRuleEntry(row, rule);
}

function describeEmptyPage() {
  if (!indexHasRules) return "This index has no rules. Ingest again with lower floors.";
  if (state.has("page")) return "This page is past the last rule. Press Previous.";
  if (state.has("change")) return `No rules ${state.get("change")}. Move the setting to compare it with the pinned one.`;
  return "No rules here. Try a lower support or confidence, or fewer filters.";
}
