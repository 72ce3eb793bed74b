// The roads, in tiles, so that a view of one street costs the same on any map.

const TILE_M = 200;
const GROUND = "#121821", PAVEMENT = "#232d3b", ASPHALT = "#333e4f", PAINT = "#9aa6b8", CENTRE_PAINT = "#c4a44f";
const MARKINGS = [null, [PAINT, []], [PAINT, [2.5, 3.5]], [CENTRE_PAINT, []], [CENTRE_PAINT, [2.5, 3.5]]];
const LIGHT_COLOURS = ["#ff4d5a", "#ffc53d", "#30e08c", PAINT];
const PAINTED_FROM = 1.3; // pixels a metre

class Box {
  left = Infinity; top = Infinity; right = -Infinity; bottom = -Infinity;

  add(x, y, margin = 0) {
    this.left = Math.min(this.left, x - margin); this.right = Math.max(this.right, x + margin);
    this.top = Math.min(this.top, y - margin); this.bottom = Math.max(this.bottom, y + margin);
    return this;
  }

  meets(other) {
    return this.left <= other.right && this.right >= other.left && this.top <= other.bottom && this.bottom >= other.top;
  }

  holds(x, y) {
    return x >= this.left && x <= this.right && y >= this.top && y <= this.bottom;
  }
}

class Tile {
  box = new Box();
  asphalt = new Path2D();
  centres = new Path2D();
  zebras = new Path2D();
  markings = MARKINGS.map(() => new Path2D());
  pavements = new Map(); // by width
}

class Town {
  box = new Box();
  #tiles = new Map();

  constructor(data) {
    this.data = data;
    this.#addLanes(data);
    for (let i = 0; i < data.pavements.length; i += 5) this.#addPavement(...data.pavements.subarray(i, i + 5));
    for (let i = 0; i < data.crosswalks.length; i += 8) this.#addCrosswalk(data.crosswalks.subarray(i, i + 8));
  }

  // `ctx` is in metres.
  paint(ctx, view, scale) {
    const tiles = [...this.#tiles.values()].filter((tile) => tile.box.meets(view));
    const stroke = (colour, width, pathOf, dashes = []) => {
      ctx.strokeStyle = colour; ctx.lineWidth = width; ctx.setLineDash(dashes);
      for (const tile of tiles) ctx.stroke(pathOf(tile));
    };
    if (scale < 0.3) return stroke("#4b596e", 1 / scale, (tile) => tile.centres);
    ctx.strokeStyle = PAVEMENT; ctx.lineCap = "round";
    for (const tile of tiles) for (const [width, path] of tile.pavements) { ctx.lineWidth = width; ctx.stroke(path); }
    ctx.fillStyle = ASPHALT; ctx.lineCap = "butt"; ctx.lineJoin = "round";
    for (const tile of tiles) ctx.fill(tile.asphalt);
    stroke(ASPHALT, 1 / scale, (tile) => tile.asphalt); // closes the seams between lanes
    if (scale < PAINTED_FROM) return;
    ctx.globalAlpha = 0.7;
    MARKINGS.forEach((look, kind) => look && stroke(look[0], 0.14, (tile) => tile.markings[kind], look[1]));
    ctx.globalAlpha = 0.45; ctx.fillStyle = PAINT;
    for (const tile of tiles) ctx.fill(tile.zebras);
    ctx.globalAlpha = 1;
  }

  paintStopLines(ctx, view, scale, lights) {
    if (scale < 0.5) return;
    const { stop_lines: lines, stop_signal: signals, stop_yields: yields } = this.data;
    for (let i = 0; i < signals.length; i++) {
      const x = lines[4 * i], y = lines[4 * i + 1], dx = lines[4 * i + 2] * 0.92, dy = lines[4 * i + 3] * 0.92;
      if (!view.holds(x, y)) continue;
      ctx.strokeStyle = signals[i] < 0 ? PAINT : LIGHT_COLOURS[lights[signals[i]]] ?? PAINT;
      ctx.lineWidth = signals[i] < 0 ? 0.45 : Math.max(0.6, 1.5 / scale);
      ctx.setLineDash(yields[i] ? [0.5, 0.4] : []);
      ctx.beginPath(); ctx.moveTo(x - dx, y - dy); ctx.lineTo(x + dx, y + dy); ctx.stroke();
    }
    ctx.setLineDash([]);
  }

  #tileAt(x, y) {
    const key = `${Math.floor(x / TILE_M)} ${Math.floor(y / TILE_M)}`;
    if (!this.#tiles.has(key)) this.#tiles.set(key, new Tile());
    return this.#tiles.get(key);
  }

  // Each stretch is part of one lane, with the same markings and no longer than about a tile.
  #addLanes({ lane, points, left, right }) {
    for (let start = 0, end = 1; end < lane.length; end++) {
      if (lane[end] !== lane[start]) { start = end; continue; }
      const far = Math.hypot(points[4 * end] - points[4 * start], points[4 * end + 1] - points[4 * start + 1]) > TILE_M;
      if (far || lane[end + 1] !== lane[end] || left[end] !== left[start] || right[end] !== right[start]) {
        this.#addStretch(points.subarray(4 * start, 4 * end + 4), left[start], right[start]);
        start = end;
      }
    }
  }

  #addStretch(points, leftMarking, rightMarking) {
    const tile = this.#tileAt(points[0], points[1]);
    const edge = (side) => Array.from({ length: points.length / 4 }, (_, i) =>
      [points[4 * i] + side * points[4 * i + 2], points[4 * i + 1] + side * points[4 * i + 3]]);
    const left = edge(-1), centre = edge(0), right = edge(1);
    for (const [x, y] of centre) { tile.box.add(x, y, 10); this.box.add(x, y, 10); }
    trace(tile.centres, centre);
    if (leftMarking) trace(tile.markings[leftMarking], left);
    if (rightMarking) trace(tile.markings[rightMarking], right);
    trace(tile.asphalt, [...left, ...right.reverse(), left[0]]);
  }

  #addPavement(x0, y0, x1, y1, width) {
    const tile = this.#tileAt(x0, y0), rounded = Math.max(Math.round(width * 2) / 2, 0.5);
    if (!tile.pavements.has(rounded)) tile.pavements.set(rounded, new Path2D());
    trace(tile.pavements.get(rounded), [[x0, y0], [x1, y1]]);
    tile.box.add(x0, y0, width).add(x1, y1, width);
  }

  #addCrosswalk(corners) {
    let [a, b, c, d] = [0, 2, 4, 6].map((i) => [corners[i], corners[i + 1]]);
    const apart = (p, q) => Math.hypot(p[0] - q[0], p[1] - q[1]);
    const along = (p, q, part) => [p[0] + (q[0] - p[0]) * part, p[1] + (q[1] - p[1]) * part];
    if (apart(a, b) < apart(b, c)) [a, b, c, d] = [b, c, d, a];
    const tile = this.#tileAt(...a), stripes = Math.max(Math.round(apart(a, b)), 1);
    for (let i = 0; i < stripes; i++) {
      const from = (i + 0.25) / stripes, to = (i + 0.75) / stripes;
      trace(tile.zebras, [along(a, b, from), along(a, b, to), along(d, c, to), along(d, c, from)]);
    }
    tile.box.add(...a, 10).add(...c, 10);
  }
}

function trace(path, points) {
  points.forEach(([x, y], i) => (i ? path.lineTo(x, y) : path.moveTo(x, y)));
}

// A picture of the roads with a margin, which is painted again only when the view leaves it or has been zoomed.
class Backdrop {
  static MARGIN_PX = 256;
  #canvas = document.createElement("canvas");
  #painted = null;

  constructor(town) {
    this.town = town;
  }

  // Returns false if it showed a stretched picture, and so wants another frame.
  show(ctx, camera) {
    const old = this.#painted, view = camera.view(), stretch = old && camera.deviceScale / old.scale;
    const covered = old?.box.holds(view.left, view.top) && old.box.holds(view.right, view.bottom);
    const zooming = camera.isZooming && stretch > 0.6 && stretch < 2;
    if (!zooming && !(covered && stretch === 1)) this.#paint(camera);
    const { box, scale } = this.#painted, size = camera.deviceScale / scale;
    const [x, y] = camera.toScreen(box.left, box.top).map((px) => Math.round(px * camera.ratio));
    ctx.resetTransform();
    if (zooming) { ctx.fillStyle = GROUND; ctx.fillRect(0, 0, ctx.canvas.width, ctx.canvas.height); }
    ctx.drawImage(this.#canvas, x, y, this.#canvas.width * size, this.#canvas.height * size);
    return size === 1;
  }

  #paint(camera) {
    const box = camera.view(Backdrop.MARGIN_PX / camera.ratio), scale = camera.deviceScale, canvas = this.#canvas;
    canvas.width = Math.round((box.right - box.left) * scale);
    canvas.height = Math.round((box.bottom - box.top) * scale);
    const ctx = canvas.getContext("2d", { alpha: false });
    ctx.fillStyle = GROUND; ctx.fillRect(0, 0, canvas.width, canvas.height);
    ctx.setTransform(scale, 0, 0, scale, -box.left * scale, -box.top * scale);
    this.town.paint(ctx, box, camera.scale);
    this.#painted = { box, scale };
  }
}
