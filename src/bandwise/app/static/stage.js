// The canvas: a picture that zooms and pans, with the colouring, the mask and unsaved strokes over it.

const UNSURE = 255;
const MOST_COLOURED = 400_000; // pixels of one request
const LARGEST_SCALE = 64;

function canvasOf(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height });
}

// A canvas of one byte per pixel, through a table of colours such as { 1: "#0072b2" }.
function layerOf(bytes, width, colours) {
  const table = new Uint32Array(256);
  const channels = new Uint8Array(table.buffer);
  for (const [number, hex] of Object.entries(colours)) {
    channels.set([...[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)), 255], 4 * number);
  }
  const image = new ImageData(width, bytes.length / width);
  const pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < bytes.length; at++) pixels[at] = table[bytes[at]];
  const layer = canvasOf(image.width, image.height);
  layer.getContext("2d").putImageData(image, 0, 0);
  return layer;
}

function hatching() {
  const tile = canvasOf(8, 8);
  const pen = tile.getContext("2d");
  for (let y = 0; y < 8; y++) {
    for (const [shift, colour] of [[0, "#ffffffc0"], [1, "#000000a0"]]) {
      pen.fillStyle = colour;
      pen.fillRect((8 + shift - y) % 8, y, 1, 1);
    }
  }
  return tile;
}

export class Stage {
  picture = null;
  mask = null;
  outlines = null;
  colouring = null; // { area, classes, unsure }
  shown = { colouring: true, mask: true, outlines: false };
  sketches = []; // { tool, points, radius, colour }: drawn here until the saved mask has them
  tags = []; // { x, y, text }
  cursor = null; // { point, radius }
  scale = 1;
  offset = [0, 0];
  isFitted = true;

  // `under` holds the image. `over` holds what follows the pointer, so that moving it costs little.
  constructor(under, over, width, height, onMove) {
    Object.assign(this, { under, over, width, height, onMove, hatch: hatching(), scratch: canvasOf(1, 1) });
    new ResizeObserver(() => this.resize()).observe(under.parentElement);
  }

  resize() {
    const { clientWidth, clientHeight } = this.under.parentElement;
    if (!clientWidth || !clientHeight) return;
    this.size = [clientWidth, clientHeight];
    for (const canvas of [this.under, this.over, this.scratch]) {
      [canvas.width, canvas.height] = this.size.map((side) => Math.round(side * devicePixelRatio));
    }
    this.isFitted ? this.fit() : this.pan(0, 0);
  }

  get fittingScale() {
    return 0.94 * Math.min(this.size[0] / this.width, this.size[1] / this.height);
  }

  fit() {
    this.scale = this.fittingScale;
    this.offset = [this.width, this.height].map((side, at) => (this.size[at] - side * this.scale) / 2);
    this.pan(0, 0);
    this.isFitted = true;
  }

  // Some of the image always stays in view.
  pan(...shift) {
    this.offset = [this.width, this.height].map((side, at) =>
      Math.min(this.size[at] - 40, Math.max(40 - side * this.scale, this.offset[at] + shift[at])),
    );
    this.isFitted = false;
    this.draw();
    this.onMove();
  }

  zoom(factor, around = this.size.map((side) => side / 2)) {
    const scale = Math.min(Math.max(LARGEST_SCALE, this.fittingScale), Math.max(this.fittingScale / 2, this.scale * factor));
    this.offset = this.offset.map((start, at) => around[at] - ((around[at] - start) * scale) / this.scale);
    this.scale = scale;
    this.pan(0, 0);
  }

  onScreen(event) {
    const { left, top } = this.over.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  inImage(place) {
    return place.map((value, at) => (value - this.offset[at]) / this.scale);
  }

  holds([x, y]) {
    return x >= 0 && y >= 0 && x < this.width && y < this.height;
  }

  // What is in view, with no more pixels than the screen can show.
  visibleArea() {
    const [left, top] = this.inImage([0, 0]).map((value) => Math.max(0, Math.floor(value)));
    const [right, bottom] = this.inImage(this.size).map((value, at) => Math.min(at ? this.height : this.width, Math.ceil(value)));
    const needed = Math.ceil(Math.sqrt(((right - left) * (bottom - top)) / MOST_COLOURED));
    return { left, top, right, bottom, step: Math.max(1, needed, Math.floor(1 / this.scale)) };
  }

  setMask(bytes, colours) {
    this.mask = layerOf(bytes, this.width, colours);
  }

  setOutlines(bytes) {
    this.outlines = layerOf(bytes, this.width, { 1: "#ffffff" });
  }

  // Gives the share of pixels that are unsure, or null where nothing is coloured.
  setColouring(area, bytes, colours) {
    const width = Math.ceil((area.right - area.left) / area.step);
    let [coloured, unsure] = [0, 0];
    for (const value of bytes) {
      coloured += value > 0;
      unsure += value === UNSURE;
    }
    this.colouring = coloured
      ? { area, classes: layerOf(bytes, width, colours), unsure: layerOf(bytes, width, { [UNSURE]: "#000000" }) }
      : null;
    return coloured ? unsure / coloured : null;
  }

  draw(all = true) {
    this.isStale ||= all;
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      if (this.isStale && this.size) this.drawImage();
      if (this.size) this.drawSketches();
      this.isStale = false;
    });
  }

  // A cleared canvas whose units are the image's pixels.
  penOf(canvas) {
    const pen = canvas.getContext("2d");
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(...this.offset);
    pen.scale(this.scale, this.scale);
    pen.imageSmoothingEnabled = this.scale < 1;
    pen.lineCap = pen.lineJoin = "round";
    return pen;
  }

  drawImage() {
    const pen = this.penOf(this.under);
    if (!this.picture) return;
    pen.drawImage(this.picture, 0, 0);
    if (this.colouring && this.shown.colouring) this.drawColouring(pen);
    pen.globalAlpha = 0.9;
    if (this.mask && this.shown.mask) pen.drawImage(this.mask, 0, 0);
    pen.globalAlpha = 0.6;
    if (this.outlines && this.shown.outlines) pen.drawImage(this.outlines, 0, 0);
  }

  drawColouring(pen) {
    const { area, classes, unsure } = this.colouring;
    const box = [area.left, area.top, area.right - area.left, area.bottom - area.top];
    // The picture turns grey, so that its own colours are not taken for classes.
    pen.save();
    pen.globalCompositeOperation = "saturation";
    pen.fillStyle = "grey";
    pen.fillRect(0, 0, this.width, this.height);
    pen.globalCompositeOperation = "source-over";
    pen.globalAlpha = 0.38;
    pen.drawImage(classes, ...box);
    // Under the hatching it keeps its colours: that is where the user must look next.
    const stencil = this.penOf(this.scratch);
    stencil.drawImage(unsure, ...box);
    stencil.globalCompositeOperation = "source-atop";
    stencil.drawImage(this.picture, 0, 0);
    stencil.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    stencil.globalAlpha = 0.7;
    stencil.fillStyle = stencil.createPattern(this.hatch, "repeat");
    stencil.fillRect(0, 0, ...this.size);
    pen.resetTransform();
    pen.globalAlpha = 1;
    pen.drawImage(this.scratch, 0, 0);
    pen.restore();
  }

  drawSketches() {
    const pen = this.penOf(this.over);
    const thin = 1 / this.scale;
    const outline = () => {
      for (const [colour, width] of [["#000000a0", 3], ["white", 1.2]]) {
        [pen.strokeStyle, pen.lineWidth] = [colour, width * thin];
        pen.stroke();
      }
    };
    for (const { tool, points, radius, colour, isOpen } of this.sketches) {
      pen.beginPath();
      pen.moveTo(points[0][0] + 0.001, points[0][1]);
      for (const point of points) pen.lineTo(...point);
      if (tool === "brush") {
        [pen.strokeStyle, pen.lineWidth] = [colour, 2 * radius];
        pen.stroke();
      } else if (tool === "polygon") {
        if (isOpen && this.cursor) pen.lineTo(...this.cursor.point);
        pen.fillStyle = colour.slice(0, 7) + "70";
        pen.fill("evenodd");
        for (const [x, y] of isOpen ? points : []) pen.rect(x - 2.5 * thin, y - 2.5 * thin, 5 * thin, 5 * thin);
        outline();
      }
    }
    if (this.cursor?.radius) {
      pen.beginPath();
      pen.arc(...this.cursor.point, this.cursor.radius, 0, 2 * Math.PI);
      outline();
    }
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(pen, { font: "500 12px Roboto, sans-serif", textAlign: "center", textBaseline: "middle" });
    for (const tag of this.shown.mask ? this.tags : []) {
      const [x, y] = [tag.x, tag.y].map((value, at) => value * this.scale + this.offset[at]);
      const width = pen.measureText(tag.text).width + 12;
      pen.beginPath();
      pen.roundRect(x - width / 2, y - 10, width, 20, 10);
      pen.fillStyle = "white";
      pen.fill();
      pen.fillStyle = "#1c2530";
      pen.fillText(tag.text, x, y + 1);
    }
  }
}
