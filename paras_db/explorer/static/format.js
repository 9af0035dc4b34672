// Text formatting of numbers, measures and settings.

/** What the index counts: "basket", "row" or "customer". */
export let basketNoun = "basket";
export let basketsNoun = "baskets";

/** @param {string} noun The singular, from api/summary. */
export function setBasketNoun(noun) {
  basketNoun = noun;
  basketsNoun = `${noun}s`;
}

/** @param {number} value */
export function formatNumber(value) {
  return value.toLocaleString("en-US");
}

/**
 * Return a count with its noun, such as "1,200 rules".
 * @param {number} count
 * @param {string} noun The singular.
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} measure A column name, such as "zhangs_metric". */
export function formatMeasureName(measure) {
  return measure === "support_count" ? basketsNoun : measure.replaceAll("_", " ");
}

/** @param {string} text */
export function capitalize(text) {
  return text[0].toUpperCase() + text.slice(1);
}

/** @param {{text: {support: string, confidence: string}}} setting From `serialize_setting`. */
export function formatSetting({ text }) {
  return `support ${text.support}, confidence ${text.confidence}`;
}
