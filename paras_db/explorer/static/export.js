// Export of the table's rules as CSV, as SQL or as a shell command.

import { buildUrl, fetchJson } from "./api.js";
import { createElement, getElement, replaceChildren } from "./dom.js";
import { buildQuery, subscribe, TABLE_PARAMETERS } from "./state.js";

const NO_SQL_REASON = "These rules were mined from the baskets and are not in the file, so only the command can repeat them.";
const statusLine = getElement("copied");

export function initExport() {
  getElement("download").onclick = downloadRules;
  getElement("copy-sql").onclick = () => copyStatement("sql", "SQL");
  getElement("copy-command").onclick = () => copyStatement("command", "command");
  let lastQuery;
  subscribe(() => {
    if (lastQuery !== buildQuery(TABLE_PARAMETERS)) statusLine.textContent = "";
    lastQuery = buildQuery(TABLE_PARAMETERS);
  });
}

/** @param {boolean} isAvailable Whether the table's rules come from the index file. */
export function setSqlAvailable(isAvailable) {
  // Unlike `disabled`, this lets a tap show the reason.
  getElement("copy-sql").ariaDisabled = String(!isAvailable);
  getElement("copy-sql").title = isAvailable ? "" : NO_SQL_REASON;
}

/** A browser does not show the error of a download, so the query is first sent to another endpoint. */
async function downloadRules() {
  const query = buildQuery(TABLE_PARAMETERS);
  try {
    await fetchJson("statements", query);
    createElement("a", { href: buildUrl("rules.csv", query), download: "" }).click();
  } catch (error) {
    statusLine.textContent = `Nothing was downloaded. ${error.message}`;
  }
}

async function fetchStatement(key) {
  const statements = await fetchJson("statements", buildQuery(TABLE_PARAMETERS));
  if (statements[key] === null) throw new Error(NO_SQL_REASON);
  return statements[key];
}

/**
 * Copy a statement to the clipboard. It is fetched on the click, because the click can blur an
 * input and so change the setting.
 * @param {"sql"|"command"} key The key in the response of api/statements.
 * @param {string} label Its name in the status line.
 */
async function copyStatement(key, label) {
  const textPromise = fetchStatement(key);
  const blobPromise = textPromise.then((text) => new Blob([text], { type: "text/plain" }));
  try {
    // Safari allows a clipboard write only during the click event, so pass the promise.
    await Promise.all([blobPromise, navigator.clipboard.write([new ClipboardItem({ "text/plain": blobPromise })])]);
    statusLine.textContent = `Copied the ${label}.`;
  } catch {
    const nodes = await textPromise.then(
      (text) => [`The browser did not allow copying. Copy the ${label} from here: `, createElement("code", {}, text)],
      (error) => [`Nothing was copied. ${error.message}`],
    );
    replaceChildren(statusLine, nodes);
  }
}
