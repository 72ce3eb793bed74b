// Opens what packing.py packs.

const ARRAY_TYPES = {
  uint8: Uint8Array, int16: Int16Array, uint16: Uint16Array, int32: Int32Array, uint32: Uint32Array,
  float32: Float32Array, float64: Float64Array,
};
const byId = (id) => document.getElementById(id);
const parseJson = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function unpack(buffer) {
  const padded = (size) => Math.ceil(size / 8) * 8;
  const headerSize = new DataView(buffer).getUint32(0, true);
  const [content, layout] = parseJson(new Uint8Array(buffer, 8, headerSize));
  let offset = 8 + padded(headerSize);
  for (const [name, type, length] of layout) {
    content[name] = new ARRAY_TYPES[type](buffer, offset, length);
    offset += padded(content[name].byteLength);
  }
  return content;
}

async function unpackEmbedded(id) {
  const text = atob(byId(id).textContent), bytes = new Uint8Array(text.length);
  byId(id).remove();
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return unpack(await new Response(inflated).arrayBuffer());
}

// The last place from `low` up to `high` whose value is at most `value`, or `low - 1`.
function lastAtMost(rising, value, low = 0, high = rising.length) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (rising[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
