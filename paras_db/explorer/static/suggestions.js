// A list of matching items below a search input, following the ARIA combobox pattern.

import { fetchJson } from "./api.js";
import { createElement } from "./dom.js";
import { basketNoun, formatCount } from "./format.js";

const STEP_BY_KEY = { ArrowDown: 1, ArrowUp: -1 };

/**
 * Suggest items while the user types.
 * @param {HTMLInputElement} input An input in a form, which is submitted if nothing is picked.
 * @param {(item: object) => void} onPick Gets an element of the response of api/items.
 */
export function enableSuggestions(input, onPick) {
  const list = createElement("ul", { id: `${input.id}-suggestions`, className: "suggestions", role: "listbox", hidden: true });
  let items = [];
  let activeIndex = -1;
  /** The text to suggest for. It is empty after the list closes, so a late response cannot reopen it. */
  let requestedText = "";
  let isFetching = false;

  function showItems(newItems) {
    items = newItems;
    list.replaceChildren(...items.map(createOption));
    list.hidden = items.length === 0;
    input.ariaExpanded = String(!list.hidden);
    setActiveIndex(-1);
  }

  function createOption(item, index) {
    const count = createElement("span", { className: "note" }, formatCount(item.basket_count, basketNoun));
    return createElement("li", { id: `${list.id}-${index}`, role: "option", onclick: () => pickItem(item) }, createElement("span", {}, item.label), count);
  }

  function setActiveIndex(index) {
    activeIndex = index;
    for (const [optionIndex, option] of [...list.children].entries()) option.ariaSelected = String(optionIndex === index);
    input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
    list.children[index]?.scrollIntoView({ block: "nearest" });
  }

  function closeList() {
    requestedText = "";
    showItems([]);
  }

  function pickItem(item) {
    closeList();
    onPick(item);
  }

  async function updateList() {
    requestedText = input.value.trim();
    setActiveIndex(-1);
    if (!requestedText) closeList();
    if (isFetching) return;
    isFetching = true;
    let fetchedText = "";
    while (requestedText && fetchedText !== requestedText) {
      fetchedText = requestedText;
      // Errors are ignored here, because submitting the search reports them.
      const fetchedItems = await fetchJson("items", new URLSearchParams({ item: fetchedText })).catch(() => []);
      if (fetchedText === requestedText) showItems(fetchedItems);
    }
    isFetching = false;
  }

  function handleKey(event) {
    if (list.hidden) return;
    if (event.key in STEP_BY_KEY) {
      const step = STEP_BY_KEY[event.key];
      setActiveIndex(activeIndex < 0 && step < 0 ? items.length - 1 : (activeIndex + step + items.length) % items.length);
    } else if (event.key === "Enter" && activeIndex >= 0) {
      pickItem(items[activeIndex]);
    } else if (event.key === "Escape") {
      closeList();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: "false" });
  Object.assign(input, { oninput: updateList, onkeydown: handleKey, onblur: closeList });
  input.setAttribute("aria-controls", list.id);
  input.form.addEventListener("submit", closeList);
  list.onmousedown = (event) => event.preventDefault(); // A blur would close the list before the click.
  input.after(list);
}
