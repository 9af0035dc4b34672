// DOM helpers. Strings always become text nodes, so an item name is never parsed as markup.

/** @param {string} id */
export function getElement(id) {
  return document.getElementById(id);
}

/**
 * @param {string} tag
 * @param {object} properties DOM properties to assign, such as `className` or `onclick`.
 * @param {...(Node|string|number)} children
 * @returns {HTMLElement}
 */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Create a button that is styled as a link.
 * @param {string|number} text
 * @param {() => void} onclick
 */
export function createLinkButton(text, onclick) {
  return createElement("button", { className: "link", onclick }, text);
}

/** @param {...(Node|string)} children */
export function createNote(...children) {
  return createElement("p", { className: "note" }, ...children);
}

/**
 * Replace the children of `parent`. If a button had the focus, the one at its index gets it.
 * @param {Element} parent
 * @param {(Node|string)[]} children
 */
export function replaceChildren(parent, children) {
  const focusedIndex = [...parent.querySelectorAll("button")].indexOf(document.activeElement);
  parent.replaceChildren(...children);
  if (focusedIndex < 0) return;
  const buttons = [...parent.querySelectorAll("button")];
  (buttons[focusedIndex] ?? buttons.at(-1))?.focus();
}

/**
 * Create a table whose first column is text and whose other columns are numbers.
 * @param {string[]} headings
 * @param {(Node|string)[][]} rows
 */
export function createTable(headings, rows) {
  const createRow = (cellTag, values) => {
    const cells = values.map((value, index) => createElement(cellTag, { className: index ? "number" : "" }, value));
    return createElement("tr", {}, ...cells);
  };
  const bodyRows = rows.map((values) => createRow("td", values));
  return createElement("table", { className: "small" }, createRow("th", headings), ...bodyRows);
}
