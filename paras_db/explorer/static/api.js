// Requests to the server, and the panels that show their responses.

import { createElement, replaceChildren } from "./dom.js";
import { createMessageNodes, reloadWithNotice, setError } from "./messages.js";
import { isSliceParameter, state, subscribe } from "./state.js";

/** The server's status for a request whose `etag` belongs to a replaced index. */
const HTTP_CONFLICT = 409;
const REPLACED_NOTICE =
  "The index file was replaced, so the page now shows the new one. If you were downloading or copying, do it again.";

/** The parameters of every request: the slice, the level and the index file's `etag`. */
export const commonParameters = new URLSearchParams([...state].filter(([name]) => isSliceParameter(name)));

/**
 * @param {string} endpoint
 * @param {string|URLSearchParams} query
 */
export function buildUrl(endpoint, query) {
  return `api/${endpoint}?${query}&${commonParameters}`;
}

/**
 * Return an endpoint's JSON, or throw an Error with the server's `message` and `command`.
 * Reloads the page if the index file has been replaced.
 * @param {string} endpoint
 * @param {string|URLSearchParams} [query]
 */
export async function fetchJson(endpoint, query = "") {
  const response = await fetch(buildUrl(endpoint, query)).catch(() => {
    throw new Error("The explorer has stopped. Start it again, and open the address that it prints.");
  });
  if (response.ok) return response.json();
  if (response.status === HTTP_CONFLICT) reloadWithNotice(REPLACED_NOTICE);
  if (response.headers.get("Content-Type") !== "application/json") throw new Error(await response.text());
  const { text, command } = await response.json();
  throw Object.assign(new Error(text), { command });
}

/**
 * Fetch `endpoint` whenever the query changes, and mark `element` as busy meanwhile. One request
 * runs at a time, so intermediate states of a drag are skipped.
 * @param {string} endpoint
 * @param {HTMLElement} element
 * @param {() => string|null} getQuery Returns null if no data is needed.
 * @param {(data: object|null, error: Error|null, isCurrent: boolean) => void|Promise<void>} handle
 *   `isCurrent` is false if the query changed during the request.
 */
export function bindRequest(endpoint, element, getQuery, handle) {
  let lastQuery;
  subscribe(async () => {
    if (element.ariaBusy === "true") return;
    while (lastQuery !== getQuery()) {
      lastQuery = getQuery();
      element.ariaBusy = "true";
      let data = null;
      let requestError = null;
      try {
        if (lastQuery !== null) data = await fetchJson(endpoint, lastQuery);
      } catch (error) {
        requestError = error;
      }
      await handle(data, requestError, lastQuery === getQuery());
    }
    element.ariaBusy = "false";
  });
}

/**
 * Bind a panel whose error is shown in the banner, while the panel itself is hidden.
 * @param {string} endpoint
 * @param {HTMLElement} panel
 * @param {() => string|null} getQuery As for `bindRequest`.
 * @param {(data: object|null, isCurrent: boolean) => void|Promise<void>} render Gets null without
 *   a query or after an error.
 */
export function bindPanel(endpoint, panel, getQuery, render) {
  bindRequest(endpoint, panel, getQuery, (data, error, isCurrent) => {
    setError(endpoint, error);
    panel.toggleAttribute("data-failed", error !== null);
    return render(data, isCurrent);
  });
}

/**
 * Bind a section that shows its own error. It is emptied as soon as its query changes, so it never
 * shows one item's or rule's data under the title of another.
 * @param {string} endpoint
 * @param {HTMLElement} section
 * @param {() => string|null} getQuery As for `bindRequest`.
 * @param {(data: object) => (Node|string)[]|Promise<(Node|string)[]>} createNodes
 */
export function bindSection(endpoint, section, getQuery, createNodes) {
  let shownQuery = null;
  subscribe(() => {
    if (shownQuery === getQuery()) return;
    shownQuery = null;
    section.replaceChildren();
  });
  bindRequest(endpoint, section, getQuery, async (data, error, isCurrent) => {
    if (!isCurrent || !(data || error)) return;
    const query = getQuery();
    const nodes = error ? [createElement("p", { className: "failure" }, ...createMessageNodes(error.message, error.command))] : await createNodes(data);
    if (query !== getQuery()) return;
    shownQuery = query;
    replaceChildren(section, nodes);
  });
}
