// Search and sorting for the rule table. Without scripts, the table shows its first rows.
const section = document.getElementById("rules");
const searchInput = section.querySelector("input");
const tableBody = section.querySelector("tbody");
const countOutput = section.querySelector("output");
const showMoreButton = section.querySelector("#more");
const headings = [...section.querySelectorAll("th")];
const rows = [...tableBody.rows];
const initialRowCount = rows.filter((row) => !row.hidden).length;
const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * Return `text` in lower case and without accents.
 * @param {string} text
 */
function normalizeText(text) {
  return text.normalize("NFKD").replace(/\p{Mn}/gu, "").toLowerCase();
}

/**
 * Show the first rows whose items contain every search term.
 * @param {number} maxRowCount
 */
function renderRows(maxRowCount) {
  const searchTerms = normalizeText(searchInput.value).split(/\s+/);
  const matchingRows = rows.filter((row) => {
    const itemText = normalizeText(`${row.cells[0].textContent}\n${row.cells[1].textContent}`);
    return searchTerms.every((term) => itemText.includes(term));
  });
  const visibleRows = matchingRows.slice(0, maxRowCount);
  for (const row of visibleRows) row.hidden = false;
  tableBody.replaceChildren(...visibleRows);
  countOutput.value = `Showing ${visibleRows.length.toLocaleString("en")} of ${matchingRows.length.toLocaleString("en")}.`;
  showMoreButton.hidden = visibleRows.length === matchingRows.length;
}

/**
 * Sort by a column: text ascending and numbers descending, or reversed if it is sorted already.
 * @param {HTMLTableCellElement} heading
 */
function sortRows(heading) {
  const isText = heading.classList.contains("text");
  const previousOrder = heading.getAttribute("aria-sort");
  const isAscending = previousOrder ? previousOrder === "descending" : isText;
  for (const otherHeading of headings) otherHeading.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  rows.sort((leftRow, rightRow) => {
    const left = leftRow.cells[heading.cellIndex];
    const right = rightRow.cells[heading.cellIndex];
    const order = isText ? collator.compare(left.textContent, right.textContent) : left.dataset.value - right.dataset.value;
    return isAscending ? order : -order;
  });
  renderRows(initialRowCount);
}

for (const heading of headings) heading.addEventListener("click", () => sortRows(heading));
searchInput.addEventListener("input", () => renderRows(initialRowCount));
showMoreButton.addEventListener("click", () => renderRows(tableBody.rows.length * 4));
searchInput.hidden = false;
renderRows(initialRowCount);
