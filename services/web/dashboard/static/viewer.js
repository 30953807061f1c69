// The images of a case: slices, zoom, outlines, and pointing at a missed finding.

import { act, ask, byId, call, isShortcut, refresh, toast } from "./page.js";

const MOST_ZOOM = 16;
const WHEEL_PER_SLICE = 50;
const { api, revision } = byId("viewer").dataset;
const toothNames = JSON.parse(byId("viewer").dataset.toothNames ?? "{}"); // by FDI number
const [svg, slider, notice] = [byId("picture"), byId("frame"), byId("notice")];
const image = svg.querySelector("image");
const pictures = new Map();
const all = (selector) => [...document.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const view = await call("GET", `${api}/view?revision=${revision}`).then(
  (response) => response.json(),
  (error) => {
    notice.textContent = `The images cannot be shown. ${error.message}`;
    all(".toolbar > *").forEach((control) => (control.disabled = true));
  },
);
let frame = 0;
let zoom = 1;
let centre; // in the upright image's pixels, like the crosshair
let crosshair = null;

function draw(parent, kind, attributes) {
  const element = parent.appendChild(document.createElementNS(svg.namespaceURI, kind));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const upright = (x, y) => new DOMPoint(x, y).matrixTransform(new DOMMatrix(view.upright));
const under = (event) =>
  new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("upright").getScreenCTM().inverse());
const frameOf = (slice) => view.frames.findLastIndex((one) => one.first_slice <= slice);

function picture(index) {
  const url = `${api}/picture?revision=${revision}&frame=${index}&window=${byId("window")?.value ?? "brain"}`;
  if (!pictures.has(url)) {
    pictures.set(url, call("GET", url).then(async (response) => URL.createObjectURL(await response.blob())));
    pictures.get(url).catch(() => pictures.delete(url));
  }
  return pictures.get(url);
}

/** Picture, outlines and number change together, so that no outline ever lies on another slice. */
let latestShow = 0;
async function show(index) {
  const number = ++latestShow;
  frame = clamp(index, 0, view.frames.length - 1);
  if (slider) slider.value = frame;
  try {
    const url = await picture(frame);
    if (number !== latestShow) return;
    image.setAttribute("href", url);
  } catch (error) {
    notice.textContent = `The image cannot be shown. ${error.message}`;
    return;
  }
  drawOutlines();
  aim(crosshair);
  if (slider) slider.ariaValueText = byId("place").textContent = view.frames[frame].name;
  [frame + 1, frame - 1, frame + 2, frame - 2].filter((near) => view.frames[near]).forEach(picture);
}

function drawOutlines() {
  const [source, numbers] = [byId("source"), byId("numbers")];
  source.replaceChildren();
  numbers.replaceChildren();
  for (const { label, path } of view.frames[frame].contours) {
    const outline = draw(source, "path", { d: path, class: label, "data-label": label });
    if (label in toothNames) {
      const box = outline.getBBox();
      const { x, y } = upright(box.x + box.width / 2, box.y + box.height / 2);
      draw(numbers, "text", { x, y }).textContent = toothNames[label];
    }
  }
  for (const { dataset } of all("[data-outlines]")) {
    for (const { first_slice, points } of JSON.parse(dataset.outlines)) {
      if (frameOf(first_slice) === frame) draw(source, "polygon", { points: points.join(" "), class: dataset.label });
    }
  }
  for (const { dataset } of all("[data-point]")) {
    const { column, row, slice } = JSON.parse(dataset.point);
    const ring = { cx: column + 0.5, cy: row + 0.5, r: view.columns / 60, class: dataset.label };
    if (frameOf(slice) === frame) draw(source, "circle", ring);
  }
}

function look(newZoom, x = centre.x, y = centre.y) {
  zoom = clamp(newZoom, 1, MOST_ZOOM);
  const [width, height, aspect] = [view.columns / zoom, view.rows / zoom, view.pixel_aspect];
  centre = { x: clamp(x, width / 2, view.columns - width / 2), y: clamp(y, height / 2, view.rows - height / 2) };
  const box = [centre.x - width / 2, (centre.y - height / 2) * aspect, width, height * aspect];
  svg.setAttribute("viewBox", box.join(" "));
  byId("numbers").setAttribute("font-size", Math.min(13 / svg.getScreenCTM().a, view.columns / 70));
}

function lookAt([left, top, right, bottom]) {
  const { x, y } = upright((left + right) / 2, (top + bottom) / 2);
  look(view.rows / Math.max(right - left, bottom - top) / 1.8, x, y);
}

function toggleOutlines() {
  byId("outlines").ariaPressed = String(!byId("drawn").classList.toggle("off"));
}

function aim(point) {
  crosshair = point && { x: clamp(point.x, 0.5, view.columns - 0.5), y: clamp(point.y, 0.5, view.rows - 0.5) };
  const path = point ? `M${crosshair.x},0V${view.rows}M0,${crosshair.y}H${view.columns}` : "";
  byId("crosshair").setAttribute("d", path);
  notice.textContent = point ? "Click inside it, or move with the arrows and press Enter. Escape cancels." : "";
  if (byId("add")) byId("add").ariaPressed = String(Boolean(point));
}

async function mark(fields, done) {
  const label = await ask(byId("labelling"));
  if (!label) return;
  toast("Storing the mark…");
  await act("POST", `${api}/marks`, JSON.stringify({ ...fields, label, revision: Number(revision) }), done);
  await refresh();
}

function addFinding() {
  const { x, y } = new DOMPoint(crosshair.x, crosshair.y).matrixTransform(new DOMMatrix(view.upright).inverse());
  const { first_slice, slices } = view.frames[frame];
  const point = { column: Math.floor(x), row: Math.floor(y), slice: first_slice + Math.floor(slices / 2) };
  aim(null);
  mark({ action: "missed", point }, "The finding is added.");
}

function onKey(event) {
  if (!isShortcut(event) || (event.target === slider && event.key.startsWith("Arrow"))) return;
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const step = view.columns / zoom / (crosshair && !event.shiftKey ? 200 : 20);
  const moved = ({ x, y }) => ({ x: x + arrow[0] * step, y: y + arrow[1] * step });
  const click = (id) => byId(id) && (() => byId(id).click());
  const keys = {
    "+": click("zoom-in"),
    "=": click("zoom-in"),
    "-": click("zoom-out"),
    0: click("fit"),
    o: click("outlines"),
    a: click("add"),
    w: slider && nextWindow,
    pageup: slider && (() => show(frame + 1)),
    pagedown: slider && (() => show(frame - 1)),
    enter: crosshair && event.target === svg && addFinding,
    escape: crosshair && (() => aim(null)),
  };
  let respond = keys[event.key.toLowerCase()];
  if (arrow && crosshair) respond = () => aim(moved(crosshair));
  else if (arrow && event.shiftKey) respond = () => look(zoom, moved(centre).x, moved(centre).y);
  else if (arrow && slider) respond = () => show(frame + arrow[0] - arrow[1]);
  if (respond) {
    event.preventDefault();
    if (event.target === byId("window")) svg.focus({ preventScroll: true });
    respond();
  }
}

function nextWindow() {
  byId("window").selectedIndex = (byId("window").selectedIndex + 1) % byId("window").length;
  show(frame);
}

let wheeled = 0;
function onWheel(event) {
  event.preventDefault();
  if (slider && !event.ctrlKey) {
    wheeled += event.deltaY;
    if (Math.abs(wheeled) < WHEEL_PER_SLICE) return;
    show(frame - Math.sign(wheeled));
    wheeled = 0;
  } else {
    const [{ x, y }, closer] = [under(event), clamp(zoom * 1.002 ** -event.deltaY, 1, MOST_ZOOM)];
    look(closer, x + ((centre.x - x) * zoom) / closer, y + ((centre.y - y) * zoom) / closer);
  }
}

function onPointerMove(event) {
  const { a, d } = byId("upright").getScreenCTM();
  if (crosshair) aim(under(event));
  else if (event.buttons === 1) look(zoom, centre.x - event.movementX / a, centre.y - event.movementY / d);
}

/** The box in source pixels that a button for a finding, a mark or a tooth stands for, if it has one. */
function boxOf({ box, extent, point, tooth }) {
  if (box || extent) return JSON.parse(box ?? extent);
  if (point) {
    const [{ column, row }, reach] = [JSON.parse(point), view.rows / 10];
    return [column - reach, row - reach, column + reach, row + reach];
  }
  const outline = byId("source").querySelector(`[data-label="${tooth}"]`)?.getBBox();
  if (outline) return [outline.x, outline.y, outline.x + outline.width, outline.y + outline.height];
  const missing = document.querySelector(`[data-of-tooth="${tooth}"]`);
  return missing && boxOf(missing.dataset);
}

/** A scan's slice is shown whole, so that no earlier zoom hides the finding. A radiograph is zoomed to it. */
function goTo(dataset) {
  if (slider) {
    look(1);
    show(frameOf(dataset.point ? JSON.parse(dataset.point).slice : Number(dataset.slice)));
  } else {
    const box = boxOf(dataset);
    if (!box) return;
    lookAt(box);
  }
  if (byId("drawn").classList.contains("off")) toggleOutlines();
  svg.scrollIntoView({ block: "nearest" });
}

function onClick(event) {
  const dataset = event.target.closest("button")?.dataset ?? {};
  if (dataset.slice || dataset.box || dataset.point || dataset.tooth) goTo(dataset);
  if (dataset.relabel) mark({ action: "relabel", finding: Number(dataset.relabel) }, "The finding is relabelled.");
}

function start() {
  byId("upright").setAttribute("transform", `scale(1 ${view.pixel_aspect})`);
  for (const id of ["source", "charted"]) byId(id).setAttribute("transform", `matrix(${view.upright.join(" ")})`);
  image.setAttribute("width", view.columns);
  image.setAttribute("height", view.rows);
  all(".mark.left, .mark.right").forEach((letter) => (letter.hidden = !view.shows_sides));
  look(1, 0, 0);
  byId("outlines").onclick = toggleOutlines;
  byId("zoom-in").onclick = () => look(zoom * 1.5);
  byId("zoom-out").onclick = () => look(zoom / 1.5);
  byId("fit").onclick = () => look(1);
  byId("add")?.addEventListener("click", () => {
    aim(crosshair ? null : centre);
    svg.focus();
  });
  if (slider) {
    slider.max = view.frames.length - 1;
    slider.oninput = () => show(Number(slider.value));
    byId("window").onchange = () => show(frame);
  }
  svg.addEventListener("wheel", onWheel, { passive: false });
  svg.addEventListener("pointermove", onPointerMove);
  svg.addEventListener("click", (event) => crosshair && (aim(under(event)), addFinding()));
  byId("findings").addEventListener("refreshed", () => show(frame));
  document.addEventListener("click", onClick);
  document.addEventListener("keydown", onKey);
  const key = document.querySelector("[data-slice]");
  show(key ? frameOf(Number(key.dataset.slice)) : Math.floor(view.frames.length / 2));
}

if (view) start();
