// One viewer for the report and the live page. They differ only in their feed, which has:
//   names, has_model, moment(now_ms) -> {t_s, tick, actors, lights, recent, moving} or null,
//   cards(id), incidents(id), prompt(card), and selected(id), which is told of each selection.

const RINGED_S = 2.5; // after an incident
const TAGGED_FROM = 5; // pixels a metre

class Viewer {
  camera = new Camera();
  selected = null;
  following = false;
  moment = null;
  #canvas = byId("map");
  #ctx = this.#canvas.getContext("2d", { alpha: false });
  #wanted = false;
  #shownKey = "";

  constructor(town, feed) {
    Object.assign(this, { town, feed, backdrop: new Backdrop(town), inspector: new Inspector(feed) });
    this.#listen();
    this.#resize();
    this.camera.fit(town.box);
    new ResizeObserver(() => this.#resize()).observe(this.#canvas);
  }

  redraw() {
    if (this.#wanted) return;
    this.#wanted = true;
    requestAnimationFrame((now) => { this.#wanted = false; this.draw(now); });
  }

  select(id) {
    this.selected = id;
    byId("find").value = id ?? "";
    this.follow(this.following);
    this.feed.selected(id);
  }

  follow(wanted) {
    this.following = wanted && this.selected !== null;
    byId("follow").setAttribute("aria-pressed", this.following);
    byId("follow").disabled = this.selected === null;
    this.redraw();
  }

  visit(id) {
    this.select(id);
    this.follow(true);
    this.camera.scale = Math.max(this.camera.scale, STREET_SCALE);
  }

  // Open on the ego, or else on a moving car in the busiest place, if possible one that acts on an answer.
  visitBusiest(actors) {
    const cars = actors.filter((actor) => actor.kind === VEHICLE).slice(0, 600);
    const answered = (car) => ["fresh", "reused"].includes(this.feed.names.source[car.source]);
    const score = (car) => (car.ego ? 1e6 : 0) + (car.speed_kmh > 10 ? 3 : 0) + (answered(car) ? 1e3 : 0)
      + cars.filter((other) => Math.abs(other.x - car.x) < 70 && Math.abs(other.y - car.y) < 45).length;
    const scores = cars.map(score);
    if (cars.length) this.visit(cars[scores.indexOf(Math.max(...scores))].id);
  }

  draw(now) {
    const ctx = this.#ctx, { camera } = this, moment = (this.moment = this.feed.moment(now));
    const chosen = moment?.actors.find((actor) => actor.id === this.selected);
    if (chosen && this.following) camera.lookAt(chosen.x, chosen.y);
    const sharp = this.backdrop.show(ctx, camera);
    if (moment) {
      const view = camera.view(10 * camera.scale), seen = moment.actors.filter((actor) => view.holds(actor.x, actor.y));
      const colours = colouring(byId("colouring").value, this.feed.names);
      camera.place(ctx, 0, 0);
      this.town.paintStopLines(ctx, view, camera.scale, moment.lights);
      drawActors(ctx, camera, seen, colours.colour, moment.t_s);
      ctx.setTransform(camera.ratio, 0, 0, camera.ratio, 0, 0);
      this.#annotate(seen, moment);
      this.#showKey(colours, moment.actors);
      this.inspector.show(this.selected, chosen, moment);
    }
    if (!sharp || moment?.moving) this.redraw();
  }

  #annotate(seen, moment) {
    const ctx = this.#ctx, { camera, feed } = this, taken = [], seenById = new Map(seen.map((actor) => [actor.id, actor]));
    for (const { type, cars } of moment.recent) {
      for (const id of cars) if (seenById.has(id) && INCIDENT_COLOURS[type]) drawRing(ctx, camera, seenById.get(id), INCIDENT_COLOURS[type], 4);
    }
    const chosen = seenById.get(this.selected);
    if (chosen) {
      drawRing(ctx, camera, chosen, "#ffffffd0");
      const card = chosen.source !== UNDRIVEN && feed.names.source[chosen.source] !== "default" && cardInForce(feed.cards(chosen.id), moment.tick);
      if (card?.explanation) {
        const lines = visible(card.explanation).match(/\S.{0,39}(?=\s|$)|\S{40}/g) ?? [];
        const shown = lines.length > 4 ? [...lines.slice(0, 3), `${lines[3]} …`] : lines;
        drawBubble(ctx, camera, chosen, [[card.action, "#141922"], ...shown.map((line) => [line, "#3d4656"])], taken);
      }
    }
    if (camera.scale >= TAGGED_FROM) this.#tagActions(seen, taken);
    drawRuler(ctx, camera);
  }

  // No tag covers a car. Going on as before is no news, and neither is waiting.
  #tagActions(seen, taken) {
    const { camera } = this, cars = seen.filter((actor) => actor.kind === VEHICLE);
    taken.push(...cars.map((car) => new Box().add(...camera.toScreen(car.x, car.y), car.width * 0.6 * camera.scale)));
    for (const car of cars) {
      const action = this.feed.names.action[car.action], plain = action === "normal_behavior" || (action === "stop" && car.speed_kmh < 2);
      if (action && !plain && car.id !== this.selected) drawBubble(this.#ctx, camera, car, [[action, NAMED_COLOURS.action[action]]], taken);
    }
  }

  #showKey({ entries, code }, actors) {
    const counts = entries.map(() => 0);
    for (const actor of actors) if (actor.source !== UNDRIVEN) counts[code(actor)]++;
    const shown = entries.filter((_, i) => counts[i] || byId("colouring").value !== "persona");
    if (actors.some((actor) => actor.ego)) shown.push(["ego", EGO_COLOUR]);
    if (this.#shownKey !== String(shown)) byId("key").replaceChildren(...shown.map(([label, colour]) => element("span", "", swatch(colour), label)));
    this.#shownKey = String(shown);
  }

  #pick(px, py) {
    const [x, y] = this.camera.toTown(px, py), apart = (actor) => Math.hypot(actor.x - x, actor.y - y);
    const near = this.moment?.actors.filter((actor) => apart(actor) < actor.length / 2 + 10 / this.camera.scale) ?? [];
    this.follow(false);
    this.select(near.sort((a, b) => apart(a) - apart(b))[0]?.id ?? null);
  }

  #listen() {
    const { camera } = this;
    const zoom = (factor, ...spot) => { camera.zoom(factor, ...(this.following ? [] : spot)); this.redraw(); };
    const pan = (dx, dy) => { camera.x -= dx / camera.scale; camera.y -= dy / camera.scale; this.follow(false); };
    watchGestures(this.#canvas, { pan, zoom, click: (px, py) => this.#pick(px, py) });
    byId("zoom-in").onclick = () => zoom(1.6);
    byId("zoom-out").onclick = () => zoom(1 / 1.6);
    byId("fit").onclick = () => { camera.fit(this.town.box); this.follow(false); };
    byId("follow").onclick = () => this.follow(!this.following);
    byId("find").onchange = ({ target }) => (Number.isInteger(target.valueAsNumber) ? this.visit(target.valueAsNumber) : this.select(null));
    byId("colouring").onchange = () => this.redraw();
    byId("inspector").addEventListener("toggle", () => this.redraw(), true);
    if (!this.feed.has_model) byId("colouring").value = "persona";
    this.follow(false);
  }

  #resize() {
    const canvas = this.#canvas, ratio = Math.min(devicePixelRatio, 2);
    Object.assign(this.camera, { width: canvas.clientWidth || 1, height: canvas.clientHeight || 1, ratio });
    canvas.width = Math.round(this.camera.width * ratio);
    canvas.height = Math.round(this.camera.height * ratio);
    this.redraw();
  }
}
