// The part of the rule panel that depends on the setting: dominating locations and dominating rules.

import { bindRequest } from "./api.js";
import { createElement, createLinkButton, getElement, replaceChildren } from "./dom.js";
import { createRuleNodes, openRule } from "./elements.js";
import { formatCount, formatNumber, formatSetting } from "./format.js";
import { setOverlays, toOverlayRow } from "./map.js";
import { buildRulesViewQuery, getYMeasure, hasOpenRule, REGION_PARAMETERS, RULE_PARAMETERS, updateState } from "./state.js";

const LOCATION_KINDS = {
  simple: { glyph: "▼", cause: "a shorter “if”" },
  strict: { glyph: "◀", cause: "a longer “then”" },
};
const section = getElement("redundancy");

export function initRedundancy() {
  const getQuery = () => (hasOpenRule() ? buildRulesViewQuery([...REGION_PARAMETERS, ...RULE_PARAMETERS]) : null);
  // The region panel shows an error in the setting, and the rule panel one in the rule.
  bindRequest("redundancy", section, getQuery, renderRedundancy);
}

function renderRedundancy(rule) {
  const locations = rule && getYMeasure() === "confidence" ? rule.locations : [];
  setOverlays({ rule: rule ? [rule.point] : [], dominating: locations.map(toOverlayRow) });
  section.hidden = !rule;
  if (!rule) return;
  const [status, detail] = describeRedundancy(rule);
  replaceChildren(getElement("redundancy-status"), [createMapSymbol("■"), createElement("b", {}, status), ` ${detail}`]);
  replaceChildren(getElement("locations"), rule.locations.map(createLocationEntry));
  renderDominators(rule);
}

function createMapSymbol(glyph) {
  return createElement("span", { className: "rule", ariaHidden: "true" }, `${glyph} `);
}

/** @returns {[string, string]} The rule's status at the setting, and the text before its locations. */
function describeRedundancy({ is_stored: isStored, meets_thresholds: meetsThresholds, dominator_counts: counts }) {
  if (!meetsThresholds) return ["This setting leaves the rule out.", counts.total ? "It is redundant at these:" : ""];
  if (!isStored) return ["This index does not list the rule.", ""];
  if (!counts.total) return ["Not redundant down to the floors.", "No rule in this index implies it."];
  if (counts.matching) return ["Redundant at this setting,", "as at all of these:"];
  if (counts.at_setting) return ["Not redundant with these filters,", "which leave out the rules that imply it. Without them:"];
  return ["Not redundant at this setting.", "It becomes redundant at these:"];
}

function createLocationEntry(setting) {
  const { glyph, cause } = LOCATION_KINDS[setting.kind];
  const link = createLinkButton(formatSetting(setting), () => updateState(setting.exact));
  return createElement("li", {}, createMapSymbol(glyph), "up to ", link, ` (${setting.kind}: ${cause})`);
}

function renderDominators({ dominators, dominator_counts: counts }) {
  const entries = dominators.map(createDominatorEntry);
  const omittedCount = counts.total - dominators.length;
  if (omittedCount) {
    entries.push(createElement("li", { className: "note" }, `and ${formatNumber(omittedCount)} more`));
  }
  getElement("dominator-details").hidden = !counts.total;
  getElement("dominator-summary").textContent =
    `Implied by ${formatCount(counts.total, "rule")} in the index, ${formatNumber(counts.matching)} at this setting`;
  replaceChildren(getElement("dominators"), entries);
}

function createDominatorEntry(rule) {
  const link = createLinkButton(rule.rule_id, () => openRule(rule.address));
  const { support, confidence } = rule.measures;
  const note = createElement("span", { className: "note" }, ` support ${support}, confidence ${confidence}`);
  return createElement("li", {}, link, " ", ...createRuleNodes(rule), note);
}
