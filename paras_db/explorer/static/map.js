// The map of the parameter space: its overlays, and selection of a setting by pointer or keyboard.
// Its axes are "support" and "y", which is confidence unless another measure is selected.

import { bindPanel } from "./api.js";
import { renderChart } from "./chart.js";
import { getElement } from "./dom.js";
import { buildRulesViewQuery, commitState, FILTER_PARAMETERS, getThresholdParameter, getYMeasure, previewState } from "./state.js";

const MOVE_BY_KEY = {
  ArrowLeft: { axis: "support", direction: -1 },
  ArrowRight: { axis: "support", direction: 1 },
  ArrowDown: { axis: "y", direction: -1 },
  ArrowUp: { axis: "y", direction: 1 },
};
const SCALE_BY_AXIS = { support: "x", y: "y" };
const KEY_STEP_PIXELS = 8;
const CLICK_MARGIN_PIXELS = 8;
const ROUNDING_TOLERANCE_PIXELS = 1.5;

const container = getElement("map");
/** The rows of each overlay dataset, which are applied again when the chart is replaced. */
const overlays = { setting: [] };
let view = null;
let floors;

/** @param {object} summary The response of api/summary. */
export function initMap(summary) {
  floors = summary.floors;
  bindPanel("map", container, buildMapQuery, renderMap);
  container.onpointerdown = startDrag;
  container.onpointermove = (event) => {
    if (view && container.hasPointerCapture(event.pointerId)) moveSetting(getPointerPixels(event));
  };
  container.onkeydown = handleArrowKey;
  container.onlostpointercapture = commitState;
  container.onkeyup = commitState;
}

/**
 * Replace overlay datasets of the chart, such as `setting` or `pin`.
 * @param {Object<string, object[]>} datasets
 */
export function setOverlays(datasets) {
  Object.assign(overlays, datasets);
  if (!view) return;
  // Vega adds an id to each row that it receives, so each view gets a copy.
  for (const [name, rows] of Object.entries(datasets)) view.data(name, structuredClone(rows));
  view.runAsync();
}

function buildMapQuery() {
  const axisParameters = getYMeasure() === "confidence" ? [] : ["y", "confidence"];
  return buildRulesViewQuery(["non_redundant", ...FILTER_PARAMETERS, ...axisParameters]);
}

async function renderMap(spec) {
  view = null; // Input is ignored until the new view exists.
  view = await renderChart(container, spec);
  setOverlays(overlays);
}

function startDrag(event) {
  if (event.button !== 0 || !view) return;
  const pixels = getPointerPixels(event);
  const isInRange = (pixel, size) => pixel >= -CLICK_MARGIN_PIXELS && pixel <= size + CLICK_MARGIN_PIXELS;
  if (!isInRange(pixels.support, view.width()) || !isInRange(pixels.y, view.height())) return;
  container.focus({ preventScroll: true }); // Applies a typed threshold before the click changes one.
  container.setPointerCapture(event.pointerId);
  moveSetting(pixels);
}

function handleArrowKey(event) {
  const [setting] = overlays.setting;
  if (!(event.key in MOVE_BY_KEY) || event.altKey || event.metaKey || !view || !setting) return;
  event.preventDefault();
  const { axis, direction } = MOVE_BY_KEY[event.key];
  const scale = view.scale(SCALE_BY_AXIS[axis]);
  // Vertical pixel coordinates increase downward.
  const pixel = scale(setting[axis]) + direction * (axis === "support" ? KEY_STEP_PIXELS : -KEY_STEP_PIXELS);
  // The scale clamps, so a setting beyond the end of the axis would move against `direction`.
  if (direction * (scale.invert(pixel) - setting[axis]) > 0) moveSetting({ [axis]: pixel });
}

/** Return the pointer's position by axis in chart coordinates, which CSS scaling does not change. */
function getPointerPixels(event) {
  const screenToChart = container.querySelector(".role-frame > g").getScreenCTM().inverse();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(screenToChart);
  return { support: x, y };
}

/**
 * Move the setting on one or both axes, but not below the floors, without a history entry.
 * @param {{support?: number, y?: number}} pixels
 */
function moveSetting(pixels) {
  const setting = { ...overlays.setting[0] };
  const changes = {};
  for (const [axis, pixel] of Object.entries(pixels)) {
    const value = roundValueAtPixel(view.scale(SCALE_BY_AXIS[axis]), pixel);
    const parameter = axis === "support" ? axis : getThresholdParameter(getYMeasure());
    const isAtFloor = parameter in floors && value <= floors[parameter];
    setting[axis] = isAtFloor ? floors[parameter] : value;
    changes[parameter] = isAtFloor ? floors.exact[parameter] : String(value);
  }
  setOverlays({ setting: [setting] });
  previewState(changes);
}

/** Return the value with the fewest significant digits within the tolerance of `pixel`. */
function roundValueAtPixel(scale, pixel) {
  const value = scale.invert(pixel);
  const [minimum, maximum] = scale.domain();
  for (let digits = 1; digits < 12; digits++) {
    const rounded = Number(value.toPrecision(digits));
    const isNear = Math.abs(scale(rounded) - scale(value)) <= ROUNDING_TOLERANCE_PIXELS;
    if (isNear && rounded >= minimum && rounded <= maximum) return rounded;
  }
  return value;
}

/**
 * Return a setting as a row of an overlay. Valid only while the vertical axis is confidence.
 * @param {{support: number, confidence: number}} setting
 */
export function toOverlayRow(setting) {
  return { ...setting, y: setting.confidence };
}
