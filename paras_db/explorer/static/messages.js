// The error banner, the notice line, and commands that are offered for copying.

import { createElement, getElement, replaceChildren } from "./dom.js";
import { isSliceParameter, state } from "./state.js";

const errorByEndpoint = new Map();

/**
 * Create the nodes of a message from the server.
 * @param {string} text
 * @param {string|null} [command] A shell command, which gets a button that copies it.
 */
export function createMessageNodes(text, command) {
  if (!command) return [text];
  const copyButton = createElement("button", { type: "button", className: "link" }, "Copy");
  copyButton.onclick = async () => {
    copyButton.textContent = await navigator.clipboard.writeText(command).then(() => "Copied", () => "Select it to copy it");
  };
  return [`${text} `, createElement("code", {}, command), " ", copyButton];
}

/**
 * Record or clear the error of an endpoint. The banner shows the last one recorded.
 * @param {string} endpoint
 * @param {Error|null} error
 */
export function setError(endpoint, error) {
  if (error) errorByEndpoint.set(endpoint, error);
  else errorByEndpoint.delete(endpoint);
  const shownError = [...errorByEndpoint.values()].at(-1);
  getElement("error").hidden = !shownError;
  if (!shownError) return;
  replaceChildren(getElement("error-text"), createMessageNodes(shownError.message, shownError.command));
  renderRecoveryLink();
}

/** Link to the same view without the slice if that failed, and otherwise to the same slice alone. */
function renderRecoveryLink() {
  const hasSliceFailed = errorByEndpoint.has("summary");
  const entries = [...state].filter(([name]) => (hasSliceFailed ? !isSliceParameter(name) : isSliceParameter(name) || name === "view"));
  const query = new URLSearchParams(entries);
  if (!hasSliceFailed && !query.has("view")) query.set("view", "rules");
  getElement("recover").href = `?${query}`;
  getElement("recover").textContent = hasSliceFailed && entries.length < state.size ? "Remove the slice" : "Start over";
}

/** @param {string} text A notice that is shown after the page has reloaded. */
export function reloadWithNotice(text) {
  history.replaceState({ notice: text }, "", `?${state}`);
  location.reload();
}

/** @param {string[]} unknownNames The parameters of the address that the page ignores. */
export function renderNotice(unknownNames) {
  const sentences = history.state?.notice ? [history.state.notice] : [];
  if (unknownNames.length) sentences.push(`Ignored in the address, as there is no such parameter: ${unknownNames.join(", ")}.`);
  getElement("notice").textContent = sentences.join(" ");
  getElement("notice").hidden = sentences.length === 0;
}
