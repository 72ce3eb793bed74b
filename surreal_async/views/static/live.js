// The live page's feed. It asks for a frame only when it has drawn the last, so a slow or hidden page gets fewer.

class Live {
  #frames = [];
  #arrivedAt = 0;
  #gap_ms = 100;
  #asking = false;
  #selected = null;
  #driver = { id: null };

  constructor(facts) {
    Object.assign(this, facts);
    this.socket = new WebSocket(`ws://${location.host}${location.pathname}feed`);
    this.socket.binaryType = "arraybuffer";
    this.socket.onopen = () => this.#ask();
    this.socket.onmessage = ({ data }) => (typeof data === "string" ? (byId("reply").value = visible(data)) : this.#take(unpack(data)));
    this.socket.onclose = () => {
      Object.assign(byId("status"), { className: "ended", textContent: "The run has ended. Its folder has report.html." });
      this.selected(this.#selected);
    };
  }

  moment(now) {
    if (!this.#frames.length) return null;
    this.#ask();
    const frame = this.#frames[0], next = this.#frames.at(-1), { tick, lights, recent } = frame.columns;
    const part = clamp((now - this.#arrivedAt) / this.#gap_ms, 0, 1), t_s = frame.t_s + part * (next.t_s - frame.t_s);
    return { t_s, tick, lights, recent, actors: actorsBetween(frame, next, part), moving: part < 1 };
  }

  cards(id) {
    return id === this.#driver.id ? this.#driver.cards : [];
  }

  incidents(id) {
    return id === this.#driver.id ? this.#driver.incidents : [];
  }

  prompt({ request }) {
    return this.#driver.prompts[request] ?? null;
  }

  selected(id) {
    this.#selected = id;
    byId("reply").value = "";
    for (const control of byId("instruct").elements) control.disabled = id === null || this.socket.readyState > WebSocket.OPEN;
  }

  instruct(text, brief) {
    this.socket.send(JSON.stringify({ driver: this.#selected, instruction: text, brief }));
  }

  #ask() {
    if (this.#asking || this.socket.readyState !== WebSocket.OPEN) return;
    this.#asking = true;
    this.socket.send(JSON.stringify({ driver: this.#selected }));
  }

  #take(columns) {
    const first = !this.#frames.length, now = performance.now();
    this.#frames = [...this.#frames.slice(-1), { columns, from: 0, to: columns.id.length, t_s: columns.t_s }];
    this.#gap_ms += (clamp(now - this.#arrivedAt, 30, 400) - this.#gap_ms) * 0.3;
    this.#arrivedAt = now;
    this.#asking = false;
    this.#driver = columns.driver ?? this.#driver;
    byId("progress").textContent = columns.progress;
    // The server's page kit made this markup, and escaped all text in it.
    for (const [id, markup] of Object.entries(columns.panels)) byId(id).innerHTML = markup;
    if (first) viewer.visitBusiest(this.moment(now).actors);
    viewer.redraw();
  }
}

const [townData, facts] = await Promise.all(["town", "facts"].map(unpackEmbedded));
const live = new Live(facts), viewer = new Viewer(new Town(townData), live);
live.selected(null);
byId("instruct").onsubmit = (event) => {
  event.preventDefault();
  live.instruct(byId("words").value, byId("brief").checked);
  byId("words").value = "";
};
window.viewer = viewer;
