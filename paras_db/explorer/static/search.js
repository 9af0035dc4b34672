// The item searches of the rules view. A rule must match every search term.

import { createElement, getElement, replaceChildren } from "./dom.js";
import { SEARCH_PARAMETERS, state, subscribe, updateState } from "./state.js";
import { enableSuggestions } from "./suggestions.js";

const termInput = getElement("term");
const sideSelect = getElement("side");

export function initSearch() {
  enableSuggestions(termInput, (item) => addSearch(item.term));
  getElement("search").onsubmit = (event) => {
    event.preventDefault();
    addSearch(termInput.value.trim());
  };
  subscribe(() => replaceChildren(getElement("searches"), SEARCH_PARAMETERS.flatMap(createSearchChips)));
}

function addSearch(term) {
  const side = sideSelect.value;
  if (term) updateState({ [side]: [...new Set([...state.getAll(side), term])] });
  termInput.value = "";
}

/** Create a button for each search term of `side`, which removes that term. */
function createSearchChips(side) {
  const sideLabel = sideSelect.querySelector(`[value=${side}]`).textContent;
  return state.getAll(side).map((term) => {
    const onclick = () => updateState({ [side]: state.getAll(side).filter((otherTerm) => otherTerm !== term) });
    return createElement("button", { onclick, title: "Remove this search" }, `${sideLabel} `, createElement("b", {}, term), " ×");
  });
}
