// The side panel: what the selected driver saw, and why it did what it did. It only ever sets text.

const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const SOURCE_WORDS = {
  fresh: "The answer to this driver's own question.",
  reused: "The answer to a question about the same scene.",
  held: "No newer answer has come, so the last one holds.",
  default: "No answer is in force, so rules drive.",
};
const SCENE_FIGURES = [["limit_kmh", "limit", "km/h"], ["leader_gap_m", "car ahead", "m"], ["junction_m", "junction", "m"],
  ["walker_m", "pedestrian", "m"]];

const visible = (text) => String(text).replace(UNSEEN, (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);

function element(name, className, ...children) {
  const node = Object.assign(document.createElement(name), { className });
  node.append(...children.flat().filter(Boolean).map((child) => (child instanceof Node ? child : visible(child))));
  return node;
}

function swatch(colour) {
  const node = element("i", "");
  node.style.color = colour;
  return node;
}

// The decision that the driver last acted on. `cards` are by rising time.
const cardInForce = (cards, tick) => cards.findLast((card) => card.tick <= tick);

class Inspector {
  #head = element("div", "head");
  #body = element("div", "");
  #prompt = element("pre", "");
  #fold = element("details", "", element("summary", "", "The exact prompt"), this.#prompt);
  #shown = {};

  constructor(feed) {
    this.feed = feed;
    byId("inspector").append(this.#head, this.#body, this.#fold);
  }

  show(id, actor, moment) {
    const { names } = this.feed, driven = actor && actor.source !== UNDRIVEN;
    const cards = driven ? this.feed.cards(id).filter((card) => card.t_s <= moment.t_s) : [];
    const card = cardInForce(cards, moment.tick), settled = cards.filter((one) => !(one.tick > moment.tick) && one.outcome !== "superseded").slice(-6);
    const incidents = this.feed.incidents(id).filter((one) => one.t_s <= moment.t_s + 0.11).slice(-3);
    const state = driven && [names.action[actor.action], names.source[actor.source]];
    this.#put(this.#head, "head", [id, actor?.speed_kmh, actor?.persona], () => this.#heading(id, actor));
    this.#put(this.#body, "body", [id, !actor, state, card, settled, incidents], () => [
      state ? this.#thinking(...state, card) : element("p", "note plain", this.#absence(id, actor)),
      this.#list("Incidents", incidents.map((one) => element("li", one.type, element("time", "", `${one.t_s.toFixed(1)} s`), one.text))),
      card && this.#background(card),
      this.#list("Latest decisions", settled.toReversed().map(decisionLine)),
    ]);
    this.#fold.hidden = !card;
    const prompt = card && this.#fold.open ? this.feed.prompt(card) : "";
    this.#put(this.#prompt, "prompt", prompt, () => [visible(prompt ?? "This page does not hold the request behind this answer.")]);
  }

  // Rebuilding only what has changed lets people select text while the cars move.
  #put(node, name, content, build) {
    const key = JSON.stringify(content);
    if (this.#shown[name] !== key) node.replaceChildren(...build().flat().filter(Boolean));
    this.#shown[name] = key;
  }

  #heading(id, actor) {
    if (id === null) return [element("h3", "", "No car selected")];
    const noun = !actor ? "Actor" : actor.ego ? "Ego" : ["Car", "Walker", "Object"][actor.kind];
    const persona = actor && this.feed.names.persona[actor.persona];
    return [element("h3", "", `${noun} ${id}`), persona && element("span", "badge plain", persona),
      actor && element("span", "speed", `${actor.speed_kmh} km/h`)];
  }

  #absence(id, actor) {
    if (id === null) return "Click a car to read what it sees and why it acts. Drag to pan, and scroll to zoom.";
    return actor ? "No driver of the fleet controls it." : "It is not in the town at this moment.";
  }

  #thinking(action, source, card) {
    const figures = SCENE_FIGURES.filter(([key]) => card && key in card).map(([key, name, unit]) => `${name} ${card[key]} ${unit}`);
    const latency = card?.latency_ms && source === "fresh" ? ` It took ${Math.round(card.latency_ms).toLocaleString("en")} ms.` : "";
    return [
      element("p", "action legend", swatch(NAMED_COLOURS.action[action]), element("b", "", action), element("span", `badge ${source}`, source)),
      element("p", "note plain", this.feed.has_model ? SOURCE_WORDS[source] + latency : "This run has no model, so rules drive."),
      card?.instruction && [element("h4", "", "Instruction"), element("p", "instruction", card.instruction)],
      card && [
        element("h4", "", source === "default" ? `Its last answer, ${card.action}` : "Explanation"),
        element("blockquote", "", card.explanation ?? "None was given.", card.situation && element("small", "", card.situation)),
        element("h4", "", `Scene at ${card.t_s.toFixed(1)} s`),
        element("p", "", card.words, element("small", "", figures.join(" · "))),
      ],
    ].flat();
  }

  #background(card) {
    return [
      this.#list("Guidelines for this scene", card.guidelines?.map((text) => element("li", "", text))),
      this.#list("Memory in its prompt", card.memory?.map(([words, action]) => element("li", "", `${words} `, element("b", "", action)))),
    ].flat();
  }

  #list(title, items) {
    return items?.length ? [element("h4", "", title), element("ul", "", items)] : [];
  }
}

function decisionLine({ t_s, action, outcome, latency_ms, error }) {
  const took = latency_ms ? `, ${Math.round(latency_ms)} ms` : "";
  return element("li", "", element("time", "", `${t_s.toFixed(1)} s`), action && element("b", "", `${action} `), outcome + took,
    error && element("small", "", error));
}
