// Small bar charts that compare a few counts or shares.

import { createElement } from "./dom.js";

/**
 * @typedef {object} Bar
 * @property {string} label
 * @property {number} value The length, relative to the longest bar.
 * @property {string} text The value in words.
 * @property {"main"|"reference"|"warning"} kind Selects the color.
 */

/**
 * Create one row for each bar, all on one scale from 0.
 * @param {Bar[]} bars
 */
export function createBars(bars) {
  const maxValue = Math.max(...bars.map(({ value }) => value));
  const rows = bars.map(({ label, value, text, kind }) => {
    const bar = createElement("span", { className: `bar ${kind}` });
    bar.style.width = `${maxValue ? (100 * value) / maxValue : 0}%`;
    const track = createElement("span", { className: "track", ariaHidden: "true" }, bar);
    return createElement("div", {}, createElement("span", {}, label), track, createElement("span", {}, text));
  });
  return createElement("div", { className: "bars" }, ...rows);
}
