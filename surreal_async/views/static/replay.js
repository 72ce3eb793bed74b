// The report's feed: recorded frames, with a timeline.

const LONGEST_GLIDE_S = 1; // frames further apart are in different clips

class Replay {
  playing = false;
  #lastNow = null;
  #cards = new Map();

  constructor(film) {
    Object.assign(this, { film, names: film.names, has_model: film.has_model, from_s: film.t_s[0], to_s: film.t_s.at(-1) });
    this.t_s = this.from_s;
    this.incidentTimes = film.incidents.map((incident) => incident.t_s);
  }

  moment(now) {
    const { film } = this;
    if (this.playing && this.#lastNow !== null) this.#advance(clamp(now - this.#lastNow, 0, 250) / 1000 * byId("speed").value);
    this.#lastNow = this.playing ? now : null;
    const { t_s } = this, place = lastAtMost(film.t_s, t_s), signals = film.lights.length / film.t_s.length;
    const frame = this.#frame(place), next = this.#frame(this.#glides(place) ? place + 1 : place);
    byId("scrub").value = t_s;
    byId("clock").value = `${t_s.toFixed(1)} / ${this.to_s.toFixed(0)} s`;
    return {
      t_s, tick: film.tick[place], moving: this.playing,
      actors: actorsBetween(frame, next, (t_s - frame.t_s) / (next.t_s - frame.t_s || 1)),
      lights: film.lights.subarray(place * signals, (place + 1) * signals),
      recent: film.incidents.slice(lastAtMost(this.incidentTimes, t_s - RINGED_S) + 1, lastAtMost(this.incidentTimes, t_s) + 1),
    };
  }

  cards(id) {
    return this.#stored(id).decisions;
  }

  incidents(id) {
    return this.#stored(id).incidents;
  }

  prompt({ request }) {
    const holder = this.film.holders[request];
    const found = holder && this.#stored(holder).all.find((card) => card.prompt?.[0] === request)?.prompt;
    return found ? this.film.prefixes[found[1]] + found[2] : null;
  }

  selected() {}

  seek(t_s) {
    this.t_s = clamp(t_s, this.from_s, this.to_s);
    if (!this.#glides(lastAtMost(this.film.t_s, this.t_s))) this.t_s = this.film.t_s[lastAtMost(this.film.t_s, this.t_s)];
  }

  play(playing) {
    if (playing && this.t_s >= this.to_s) this.t_s = this.from_s;
    this.playing = playing;
    byId("play").textContent = playing ? "Pause" : "Play";
  }

  #advance(seconds) {
    const place = lastAtMost(this.film.t_s, (this.t_s += seconds));
    if (this.t_s >= this.to_s) { this.t_s = this.to_s; this.play(false); }
    else if (!this.#glides(place)) this.t_s = this.film.t_s[place + 1];
  }

  #glides(place) {
    return this.film.t_s[place + 1] - this.film.t_s[place] <= LONGEST_GLIDE_S;
  }

  #frame(place) {
    const { film } = this;
    return { columns: film, from: film.first_row[place], to: film.first_row[place + 1], t_s: film.t_s[place] };
  }

  #stored(id) {
    if (!this.#cards.has(id)) {
      const range = this.film.drivers[id], all = range ? parseJson(this.film.cards.subarray(...range)) : [];
      const decisions = all.filter((card) => card.outcome).sort((a, b) => a.t_s - b.t_s);
      this.#cards.set(id, { all, decisions, incidents: this.film.incidents.filter((one) => one.cars.includes(id)) });
    }
    return this.#cards.get(id);
  }
}

function drawTimeline({ film, from_s, to_s }) {
  const canvas = byId("marks"), ctx = canvas.getContext("2d");
  const width = (canvas.width = canvas.clientWidth * 2), height = (canvas.height = canvas.clientHeight * 2);
  const x = (t_s) => (t_s - from_s) / (to_s - from_s || 1) * (width - 4);
  ctx.fillStyle = "#8794a866";
  for (const [from, to] of film.clips) ctx.fillRect(x(from), height / 2 - 4, x(to) - x(from) + 4, 8);
  for (const [type, colour] of Object.entries(INCIDENT_COLOURS).reverse()) {
    const margin = type === "collision" ? 0 : height / 4;
    ctx.fillStyle = colour;
    for (const one of film.incidents) if (one.type === type) ctx.fillRect(x(one.t_s), margin, 4, height - 2 * margin);
  }
}

function wireTimeline(replay, viewer) {
  const seek = (t_s) => { replay.seek(t_s); replay.play(false); viewer.redraw(); };
  const toggle = () => { replay.play(!replay.playing); viewer.redraw(); };
  Object.assign(byId("scrub"), { min: replay.from_s, max: replay.to_s, oninput: ({ target }) => seek(target.valueAsNumber) });
  byId("play").onclick = toggle;
  byId("scrub").onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) seek(replay.film.t_s[lastAtMost(replay.film.t_s, replay.t_s) + step] ?? replay.t_s);
    if (event.key === " ") toggle();
    if (step || event.key === " ") event.preventDefault();
  };
  byId("incidents")?.addEventListener("click", ({ target }) => {
    const { t, car } = target.closest("button")?.dataset ?? {};
    if (t) location.replace(`#t=${t}&car=${car}`);
    if (t) { goToAddress(replay, viewer); byId("scrub").focus({ preventScroll: true }); byId("map").scrollIntoView({ block: "nearest" }); }
  });
  new ResizeObserver(() => drawTimeline(replay)).observe(byId("marks"));
}

// An address such as report.html#t=12.5&car=7 opens on that moment. Returns whether there is one.
function goToAddress(replay, viewer) {
  const wanted = new URLSearchParams(location.hash.slice(1)), [t_s, car] = ["t", "car"].map((key) => parseFloat(wanted.get(key)));
  if (!Number.isFinite(t_s)) return false;
  replay.seek(t_s);
  replay.play(false);
  if (Number.isInteger(car)) viewer.visit(car);
  viewer.redraw();
  return true;
}

const [townData, film] = await Promise.all(["town", "film"].map(unpackEmbedded));
const replay = new Replay(film), viewer = new Viewer(new Town(townData), replay);
wireTimeline(replay, viewer);
addEventListener("hashchange", () => goToAddress(replay, viewer));
if (!goToAddress(replay, viewer)) {
  replay.seek(replay.from_s + Math.min(40, (replay.to_s - replay.from_s) / 3)); // cars start from rest, and with no answers
  viewer.visitBusiest(replay.moment(0).actors);
  replay.play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
}
window.viewer = viewer;
