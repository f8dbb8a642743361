// What is drawn over the slide. States differ in shape and lightness as well as hue, for colour-blind readers.

/** @typedef {import("../zoom.js").Canvas} Canvas */
/** @typedef {import("./session.js").Session} Session */
/** @typedef {{ colour: string, halo: string, width: number, dash?: number[] }} Pen */

/** The radius of a figure's ring, in microns. */
export const RING = 12;
const SMALLEST_RING = 5;
/** With more in view, figures are dots and the borderline ones are left out. */
const MOST_RINGS = 1200;
/** With more calls than this in view, dots would hide the tissue, so they become specks. */
const MOST_DOTS = 4000;

/** In the order of drawing.
 * @type {[State, Pen][]} */
const PENS = [
  ["b", { colour: "#1c2026", halo: "#ffffffb0", width: 1.2, dash: [4, 4] }],
  ["r", { colour: "#ff9d00", halo: "#000", width: 2 }],
  ["c", { colour: "#fff", halo: "#000", width: 2 }],
  ["a", { colour: "#0a6cff", halo: "#fff", width: 3 }],
];

/** @type {(context: CanvasRenderingContext2D, path: Path2D, pen: Pen) => void} */
export function stroke(context, path, { colour, halo, width, dash = [] }) {
  context.lineJoin = "round";
  context.setLineDash([]);
  [context.strokeStyle, context.lineWidth] = [halo, width + 2];
  context.stroke(path);
  context.setLineDash(dash);
  [context.strokeStyle, context.lineWidth] = [colour, width];
  context.stroke(path);
}

/** @type {(canvas: Canvas, outline: Outline, isClosed?: boolean) => Path2D} */
export function pathOf({ frame, scale }, outline, isClosed = true) {
  const path = new Path2D();
  for (const [x, y] of outline) path.lineTo((x - frame.x) * scale, (y - frame.y) * scale);
  if (isClosed) path.closePath();
  return path;
}

/**
 * Stretches a picture with a pixel for each cell of a grid over the slide.
 * @type {(canvas: Canvas, picture: HTMLImageElement, step: [number, number], size: { width: number, height: number }) => void}
 */
export function drawGrid({ context, frame, scale }, picture, [across, down], { width, height }) {
  if (!picture.complete || picture.naturalWidth === 0) return;
  const [left, top] = [-frame.x * scale, -frame.y * scale];
  context.save();
  context.beginPath();
  context.rect(left, top, width * scale, height * scale);
  context.clip();
  context.imageSmoothingEnabled = across * scale < 1;
  context.drawImage(picture, left, top, picture.width * across * scale, picture.height * down * scale);
  context.restore();
}

/** @type {(canvas: Canvas, session: Session) => void} */
export function drawDensity({ context, frame, scale }, { shown: { density }, record }) {
  const [across, down] = [density.side / record.mpp.x, density.side / record.mpp.y];
  // Fainter once a square fills the view, where it would only hide the cells.
  const opacity = 0.7 * Math.min(1, frame.width / (4 * across));
  for (const [column, row, value] of density.squares) {
    const [x, y] = [column * across, row * down];
    const size = [Math.min(across, record.width - x), Math.min(down, record.height - y)];
    context.fillStyle = `rgb(0 70 190 / ${(opacity * value) / density.highest})`;
    context.fillRect((x - frame.x) * scale, (y - frame.y) * scale, size[0] * scale, size[1] * scale);
  }
}

/** @type {(session: Session, scale: number) => number} */
export const ringRadius = (session, scale) => Math.max(SMALLEST_RING, (RING / session.record.mpp.x) * scale);

/** @type {(canvas: Canvas, session: Session) => void} */
export function drawFigures({ context, frame, scale }, session) {
  const [radius, { selected }] = [ringRadius(session, scale), session];
  const [right, bottom] = [frame.width * scale + radius, frame.height * scale + radius];
  /** @type {Record<string, [number, number][]>} */
  const inView = { c: [], b: [], a: [], r: [] };
  for (const cell of session.queue) {
    const [x, y] = [(cell.x - frame.x) * scale, (cell.y - frame.y) * scale];
    if (x > -radius && y > -radius && x < right && y < bottom) inView[session.stateOf(cell)].push([x, y]);
  }
  const isCrowded = Object.values(inView).reduce((sum, places) => sum + places.length, 0) > MOST_RINGS;
  for (const [state, pen] of PENS) {
    if (isCrowded) {
      if (state !== "b") drawDots(context, inView[state], pen);
      continue;
    }
    const path = new Path2D();
    for (const [x, y] of inView[state]) {
      if (state === "r") addCross(path, x, y, radius);
      else addRing(path, x, y, radius);
    }
    stroke(context, path, pen);
  }
  if (selected) {
    const corners = brackets((selected.x - frame.x) * scale, (selected.y - frame.y) * scale, radius + 7);
    stroke(context, corners, { colour: "#ffe14d", halo: "#000", width: 2.5 });
  }
}

/** Keeps what is drawn next off the selected figure: a window's edge often runs right through one.
 * @type {(canvas: Canvas, session: Session) => void} */
export function spareSelected({ context, frame, scale }, session) {
  if (!session.selected) return;
  const around = new Path2D();
  around.rect(0, 0, frame.width * scale, frame.height * scale);
  addRing(
    around,
    (session.selected.x - frame.x) * scale,
    (session.selected.y - frame.y) * scale,
    ringRadius(session, scale),
  );
  context.clip(around, "evenodd");
}

/** @type {(context: CanvasRenderingContext2D, places: [number, number][], pen: Pen) => void} */
function drawDots(context, places, { colour, halo }) {
  /** @type {(fill: string, side: number) => void} */
  const dots = (fill, side) => {
    context.fillStyle = fill;
    for (const [x, y] of places) context.fillRect(Math.round(x - side / 2), Math.round(y - side / 2), side, side);
  };
  if (places.length > MOST_DOTS) return dots(colour === "#fff" ? "#0006" : colour, 1);
  dots(halo, 5);
  dots(colour, 3);
}

/** @type {(path: Path2D, x: number, y: number, radius: number) => void} */
function addRing(path, x, y, radius) {
  path.moveTo(x + radius, y);
  path.arc(x, y, radius, 0, 2 * Math.PI);
}

const DIAGONALS = [
  [1, 1],
  [1, -1],
  [-1, 1],
  [-1, -1],
];

/** Open in the middle, where that leaves room to see the cell.
 * @type {(path: Path2D, x: number, y: number, radius: number) => void} */
function addCross(path, x, y, radius) {
  const [inner, outer] = [radius > 12 ? 0.5 * radius : 0, 0.85 * radius];
  for (const [across, down] of DIAGONALS) {
    path.moveTo(x + across * inner, y + down * inner);
    path.lineTo(x + across * outer, y + down * outer);
  }
}

/** @type {(x: number, y: number, reach: number) => Path2D} */
function brackets(x, y, reach) {
  const path = new Path2D();
  for (const [across, down] of DIAGONALS) {
    path.moveTo(x + across * reach * 0.55, y + down * reach);
    path.lineTo(x + across * reach, y + down * reach);
    path.lineTo(x + across * reach, y + down * reach * 0.55);
  }
  return path;
}

/** @type {(canvas: Canvas, outline: Outline, pen: Pen, label: string, corner?: number) => void} */
export function drawArea(canvas, outline, pen, label, corner = 0) {
  const { context, frame, scale } = canvas;
  stroke(context, pathOf(canvas, outline), pen);
  const [x, y] = [(outline[corner][0] - frame.x) * scale - 1, (outline[corner][1] - frame.y) * scale];
  context.font = "600 11px system-ui, sans-serif";
  context.fillStyle = pen.colour;
  context.fillRect(x, y - 17, context.measureText(label).width + 10, 17);
  context.fillStyle = pen.halo;
  context.fillText(label, x + 5, y - 5);
}
