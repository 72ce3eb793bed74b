// What part of the town the canvas shows. CARLA's y runs down the screen, as it does when seen from above.

const STREET_SCALE = 5.5; // pixels a metre

class Camera {
  x = 0; y = 0; scale = 1; width = 1; height = 1; ratio = 1;
  #zoomedAt = -Infinity;

  get deviceScale() { return this.scale * this.ratio; }
  get isZooming() { return performance.now() - this.#zoomedAt < 150; }

  // On whole pixels, so that the backdrop is copied and not resampled.
  lookAt(x, y) {
    [this.x, this.y] = [x, y].map((metres) => Math.round(metres * this.deviceScale) / this.deviceScale);
  }

  fit(box) {
    this.scale = Math.min(this.width / (box.right - box.left), this.height / (box.bottom - box.top), STREET_SCALE) * 0.96;
    this.lookAt((box.left + box.right) / 2, (box.top + box.bottom) / 2);
  }

  zoom(factor, px = this.width / 2, py = this.height / 2) {
    const [x, y] = this.toTown(px, py);
    this.scale = clamp(this.scale * factor, 0.005, 60);
    this.lookAt(x - (px - this.width / 2) / this.scale, y - (py - this.height / 2) / this.scale);
    this.#zoomedAt = performance.now();
  }

  toScreen(x, y) {
    return [(x - this.x) * this.scale + this.width / 2, (y - this.y) * this.scale + this.height / 2];
  }

  toTown(px, py) {
    return [(px - this.width / 2) / this.scale + this.x, (py - this.height / 2) / this.scale + this.y];
  }

  view(marginPx = 0) {
    return new Box().add(...this.toTown(-marginPx, -marginPx)).add(...this.toTown(this.width + marginPx, this.height + marginPx));
  }

  // Draw in metres from this spot, with x along the yaw.
  place(ctx, x, y, yaw = 0) {
    const [px, py] = this.toScreen(x, y), cos = Math.cos(yaw) * this.deviceScale, sin = Math.sin(yaw) * this.deviceScale;
    ctx.setTransform(cos, sin, -sin, cos, px * this.ratio, py * this.ratio);
  }
}

// Dragging pans, the wheel or two fingers zoom, and a press that does not move is a click.
function watchGestures(canvas, { pan, zoom, click }) {
  const pointers = new Map();
  let travelled = 0;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    travelled = pointers.size > 1 ? Infinity : 0;
  };
  canvas.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!pointers.has(pointerId)) return;
    const [oldX, oldY] = pointers.get(pointerId), other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    pointers.set(pointerId, [x, y]);
    travelled += Math.hypot(x - oldX, y - oldY);
    if (other) zoom((Math.hypot(x - other[0], y - other[1]) + 1) / (Math.hypot(oldX - other[0], oldY - other[1]) + 1), ...other);
    else if (travelled > 4) pan(x - oldX, y - oldY);
  };
  canvas.onpointerup = (event) => pointers.delete(event.pointerId) && travelled <= 4 && click(event.offsetX, event.offsetY);
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -150, 150) * 0.002), event.offsetX, event.offsetY);
  }, { passive: false });
}
