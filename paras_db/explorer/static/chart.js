// Rendering of Vega-Lite charts.

// The Content-Security-Policy forbids eval and injected styles, hence `ast` and `defaultStyle`.
const EMBED_OPTIONS = { ast: true, actions: false, defaultStyle: false, renderer: "svg" };
const viewByContainer = new Map();
const observedContainers = new Set();

/**
 * Replace the chart in `container`.
 * @param {HTMLElement} container
 * @param {object|null} spec Null empties the container.
 * @returns {Promise<object|null>} The Vega view.
 */
export async function renderChart(container, spec) {
  viewByContainer.get(container)?.finalize();
  viewByContainer.delete(container);
  if (!spec) {
    container.replaceChildren();
    return null;
  }
  const setTooltip = (_handler, _event, _item, fields) => {
    const lines = Object.entries(fields ?? {}).map(([name, value]) => `${name}: ${value}`);
    container.title = lines.join("\n");
  };
  observeGradients(container);
  const { view } = await vegaEmbed(container, spec, { ...EMBED_OPTIONS, tooltip: setTooltip });
  viewByContainer.set(container, view);
  return view;
}

/**
 * Keep the gradient references in `container` relative. Vega prefixes them with the page's URL, so
 * a legend would lose its gradient at the first repaint after the URL changes.
 */
function observeGradients(container) {
  if (observedContainers.has(container)) return;
  observedContainers.add(container);
  const observer = new MutationObserver(() => {
    for (const element of container.querySelectorAll('[fill^="url(http"]')) {
      element.setAttribute("fill", element.getAttribute("fill").replace(/^url\(.*#/, "url(#"));
    }
  });
  observer.observe(container, { subtree: true, childList: true, attributeFilter: ["fill"] });
}
