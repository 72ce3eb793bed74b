// The colours of cars, and the key that explains them.

const UNDRIVEN = 255;
const EGO_COLOUR = "#ffffff", STRANGER_COLOUR = "#6f7b8e", WALKER_COLOUR = "#ffd9a8";
const NAMED_COLOURS = {
  action: {
    normal_behavior: "#a9bad3", stop: "#ff6b78", maintain_speed: "#5aa9ff", speed_up: "#3ddc97", speed_down: "#ffb547",
    lane_changing_left: "#c08cff", lane_changing_right: "#ff8fd8",
  },
  source: { fresh: "#2fd99b", reused: "#4c9ffe", held: "#f5b331", default: "#a3abb8" },
};
const PERSONA_COLOURS = ["#a9bad3", "#5aa9ff", "#ffb547", "#3ddc97", "#ff6b78", "#c08cff", "#ff8fd8", "#4fd8e8", "#d6df5b"];
const SPEED_BANDS = [["standing", 2, "#ff6b78"], ["under 15 km/h", 15, "#ffb547"], ["under 30", 30, "#d6df5b"],
  ["under 50", 50, "#3ddc97"], ["under 80", 80, "#5aa9ff"], ["faster", Infinity, "#c08cff"]];

// `entries` are [label, colour], and `code(actor)` is the place among them of one of our cars.
function colouring(by, names) {
  const entries = by === "speed" ? SPEED_BANDS.map(([label, , colour]) => [label, colour])
    : names[by].map((name, i) => [name, NAMED_COLOURS[by]?.[name] ?? PERSONA_COLOURS[i % PERSONA_COLOURS.length]]);
  const code = by === "speed" ? (actor) => SPEED_BANDS.findIndex(([, top]) => actor.speed_kmh < top) : (actor) => actor[by];
  const colour = (actor) => actor.ego ? EGO_COLOUR : actor.source === UNDRIVEN ? STRANGER_COLOUR : entries[code(actor)][1];
  return { entries, code, colour };
}
