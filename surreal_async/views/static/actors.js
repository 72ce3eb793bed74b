// Cars and walkers: where they are between two frames, and how they look.

const VEHICLE = 0, WALKER = 1;
const LOW_BEAM = 2, BRAKE = 8, RIGHT_BLINKER = 16, LEFT_BLINKER = 32;
const DETAILED_FROM = 3; // pixels a metre
const FASTEST_MPS = 80; // an actor that seems faster was moved, and does not glide
const INCIDENT_COLOURS = { collision: "#ff4d5a", override: "#ffb547", relocation: "#c08cff" };
const FONT = "Inter, system-ui, sans-serif";

// A frame is {columns, from, to, t_s}: a range of rows, by rising id.
function actorsBetween(frame, next, part) {
  const a = frame.columns, b = next.columns, actors = [];
  const farthest_cm = 100 * FASTEST_MPS * (next.t_s - frame.t_s);
  for (let i = frame.from, j = next.from; i < frame.to; i++) {
    while (j < next.to - 1 && b.id[j] < a.id[i]) j++;
    const dx = b.x_cm[j] - a.x_cm[i], dy = b.y_cm[j] - a.y_cm[i];
    const glides = b.id[j] === a.id[i] && Math.hypot(dx, dy) < farthest_cm;
    const turn = ((b.yaw_decideg[j] - a.yaw_decideg[i] + 5400) % 3600) - 1800;
    actors.push({
      id: a.id[i], x: (a.x_cm[i] + (glides ? dx * part : 0)) / 100, y: (a.y_cm[i] + (glides ? dy * part : 0)) / 100,
      yaw: (a.yaw_decideg[i] + (glides ? turn * part : 0)) * Math.PI / 1800,
      length: a.length_cm[i] / 100, width: a.width_cm[i] / 100, speed_kmh: a.speed_kmh[i], kind: a.kind[i], ego: a.ego[i],
      action: a.action[i], source: a.source[i], persona: a.persona[i], lamps: a.lamps[i],
    });
  }
  return actors;
}

function drawActors(ctx, camera, actors, colourOf, t_s) {
  const blinking = t_s % 0.8 < 0.55, { scale } = camera;
  for (const actor of actors) {
    camera.place(ctx, actor.x, actor.y, actor.yaw);
    if (actor.kind === WALKER) {
      ctx.fillStyle = WALKER_COLOUR;
      if (scale > 0.8) disc(ctx, 0, 0, Math.max(0.35, Math.min(2.6 / scale, 0.9)));
    } else if (actor.kind === VEHICLE && scale >= DETAILED_FROM) {
      drawCar(ctx, actor, colourOf(actor), blinking);
    } else {
      // True to size until that would be too small to see.
      const length = Math.max(actor.length, 3.5 / scale), width = Math.max(actor.width, 2.2 / scale);
      ctx.fillStyle = colourOf(actor);
      ctx.fillRect(-length / 2, -width / 2, length, width);
    }
  }
}

function drawCar(ctx, { length, width, lamps }, colour, blinking) {
  const front = length / 2, side = width / 2;
  const pair = (x, depth) => { ctx.fillRect(x, -side * 0.85, depth, side * 0.6); ctx.fillRect(x, side * 0.25, depth, side * 0.6); };
  if (lamps & BRAKE) { ctx.fillStyle = "#ff2d3d55"; ctx.fillRect(-front - 0.55, -side * 0.9, 0.8, width * 0.9); }
  ctx.fillStyle = colour;
  ctx.beginPath(); ctx.roundRect(-front, -side, length, width, [side * 0.4, side * 0.65, side * 0.65, side * 0.4]); ctx.fill();
  ctx.fillStyle = "#0d131cb0";
  ctx.fillRect(front * 0.16, -side * 0.76, front * 0.3, width * 0.76);
  ctx.fillRect(-front * 0.68, -side * 0.7, front * 0.18, width * 0.7);
  if (lamps & BRAKE) { ctx.fillStyle = "#ff1f30"; pair(-front - 0.12, 0.34); }
  if (lamps & LOW_BEAM) { ctx.fillStyle = "#fffbe0"; pair(front - 0.2, 0.25); }
  for (const [lamp, y] of [[LEFT_BLINKER, -side], [RIGHT_BLINKER, side]]) {
    if (blinking && lamps & lamp) { ctx.fillStyle = "#ffc400"; disc(ctx, front - 0.3, y, 0.36); disc(ctx, 0.3 - front, y, 0.36); }
  }
}

function disc(ctx, x, y, radius) {
  ctx.beginPath(); ctx.arc(x, y, radius, 0, 2 * Math.PI); ctx.fill();
}

// The rest is drawn in CSS pixels.

function ringRadius(camera, actor) {
  return Math.max(actor.length * 0.62 * camera.scale + 3, 9);
}

function drawRing(ctx, camera, actor, colour, extra = 0) {
  ctx.strokeStyle = colour; ctx.lineWidth = 2;
  ctx.beginPath(); ctx.arc(...camera.toScreen(actor.x, actor.y), ringRadius(camera, actor) + extra, 0, 2 * Math.PI); ctx.stroke();
}

// Lines of [text, colour] in a box beside the actor, clear of the road ahead if it is large.
// It is left out if it would cover one in `taken`.
function drawBubble(ctx, camera, actor, lines, taken) {
  const [x, y] = camera.toScreen(actor.x, actor.y), large = lines.length > 1, pad = large ? 9 : 4, step = large ? 17 : 12;
  const font = (line) => (large ? `${line ? 400 : 650} 13px ${FONT}` : `600 10.5px ${FONT}`);
  const width = 2 * pad + Math.max(...lines.map(([text], i) => { ctx.font = font(i); return ctx.measureText(text).width; }));
  const height = lines.length * step + (large ? 12 : 4), side = large && Math.sin(actor.yaw) < -0.5 ? 1 : -1;
  const tip = y + side * ringRadius(camera, actor) * (large ? 1 : 0.7), base = tip + side * 6;
  const left = large ? clamp(x - width / 2, 4, camera.width - width - 4) : x - width / 2, top = side > 0 ? base : base - height;
  const box = new Box().add(left, top).add(left + width, top + height);
  if (left < 0 || left + width > camera.width || taken.some((other) => other.meets(box))) return;
  taken.push(box);
  ctx.fillStyle = large ? "#f7f9fc" : "#0b0f16d8";
  ctx.beginPath(); ctx.roundRect(left, top, width, height, large ? 8 : 4);
  ctx.moveTo(x + 4, base); ctx.lineTo(x, tip); ctx.lineTo(x - 4, base); ctx.fill();
  lines.forEach(([text, colour], i) => {
    ctx.font = font(i); ctx.fillStyle = colour; ctx.fillText(text, left + pad, top + (large ? 19 : 12) + i * step);
  });
}

function drawRuler(ctx, camera) {
  const unit = 10 ** Math.floor(Math.log10(110 / camera.scale));
  const metres = [5, 2, 1].map((size) => size * unit).find((size) => size * camera.scale <= 110);
  const right = camera.width - 14, left = right - metres * camera.scale, y = camera.height - 14;
  ctx.fillStyle = "#c3ccda"; ctx.font = `11px ${FONT}`;
  ctx.fillRect(left, y, right - left, 1.5);
  ctx.fillText(metres >= 1000 ? `${metres / 1000} km` : `${metres} m`, left, y - 5);
}
