// The painter's controls. Strokes go to the server one by one, and it saves each before it answers.

import SpectrumChart from "/static/spectrum_chart.js";
import { Stage } from "/static/stage.js";

const TOOLS = [
  { id: "brush", key: "B", icon: "brush", name: "Brush", hint: "Drag to paint. Leave doubtful pixels unpainted." },
  { id: "polygon", key: "P", icon: "polyline", name: "Polygon", hint: "Click its corners, then press Enter." },
  { id: "fill", key: "F", icon: "format_color_fill", name: "Fill", hint: "Click to fill the area that has a like spectrum." },
  { id: "object", key: "O", icon: "ads_click", name: "Object", hint: "Click an object to give it the class." },
  { id: "eraser", key: "E", icon: "auto_fix_normal", name: "Eraser", hint: "Drag to remove paint." },
  { id: "value", key: "V", icon: "science", name: "Lab value", hint: "Click an object to give it a lab value." },
  { id: "pan", key: "M", icon: "pan_tool", name: "Move", hint: "Drag to move. With any tool, hold Space." },
];
const SHORTCUTS = [
  ["1 to 9", "Choose a class"],
  ["[ and ]", "Smaller and larger brush"],
  ["Ctrl+Z, Ctrl+Y", "Undo, redo"],
  ["Wheel, + and −", "Zoom"],
  ["0", "Fit the image"],
  ["Space and drag", "Move"],
  ["L", "Live colouring on or off"],
  ["Hold H", "The picture alone"],
  ["Page Up, Page Down", "Previous and next capture"],
  ...TOOLS.map((tool) => [tool.key, tool.name]),
];
const LARGEST_BRUSH = 100;
const POLL_MS = 2000;

// The server understood the request, and said no. Any other failure is worth trying again.
class Refusal extends Error {}

// `work` runs one at a time. Calls that come meanwhile become one more run.
function coalesced(work) {
  let [running, again] = [null, false];
  const loop = async () => {
    try {
      do {
        again = false;
        await work();
      } while (again);
    } finally {
      running = null;
    }
  };
  return () => ((again = true), (running ||= loop()));
}

export default {
  components: { SpectrumChart },
  props: { capture: Object },
  emits: ["tabulate"],
  template: `
<div class="painter">
  <div class="strip">
    <div class="row no-wrap items-center">
      <q-btn flat dense round icon="chevron_left" aria-label="Previous capture" :disable="!neighbour(-1)" @click="open(neighbour(-1))" />
      <q-select dense outlined options-dense class="picker" aria-label="Capture" :options="capture.names" :model-value="capture.name"
        :display-value="capture.name.split('/').at(-1)" :title="capture.name" @update:model-value="open" />
      <q-btn flat dense round icon="chevron_right" aria-label="Next capture" :disable="!neighbour(1)" @click="open(neighbour(1))" />
    </div>
    <q-btn-toggle v-model="view" :options="views" no-caps unelevated dense padding="4px 12px" toggle-color="blue-1" toggle-text-color="primary" class="views" />
    <template v-if="view === 'band'">
      <q-slider v-model="band" :min="0" :max="capture.axis.length - 1" dense aria-label="Band" class="index" />
      <span class="muted text-no-wrap">{{ capture.unit ? +capture.axis[band].toFixed(1) + " " + capture.unit : "Band " + capture.axis[band] }}</span>
    </template>
    <template v-if="view === 'components' && capture.components > 3">
      <q-slider v-model="component" :min="0" :max="Math.min(capture.components, 8) - 3" dense aria-label="Components" class="index" />
      <span class="muted text-no-wrap">{{ component + 1 }} to {{ component + 3 }}</span>
    </template>
    <q-space />
    <q-toggle v-model="live" dense label="Live colouring" class="text-no-wrap" />
    <div class="row no-wrap">
      <q-btn flat dense round icon="undo" aria-label="Undo" :disable="!state.steps[0]" @click="step(true)"><q-tooltip>Undo (Ctrl+Z)</q-tooltip></q-btn>
      <q-btn flat dense round icon="redo" aria-label="Redo" :disable="!state.steps[1]" @click="step(false)"><q-tooltip>Redo (Ctrl+Y)</q-tooltip></q-btn>
    </div>
  </div>

  <div class="tools">
    <button v-for="one in tools" :class="{ current: tool === one.id }" :aria-pressed="tool === one.id" @click="tool = one.id">
      <q-icon :name="one.icon" />{{ one.name }}
      <q-tooltip anchor="center right" self="center left" :delay="500">{{ one.hint }} ({{ one.key }})</q-tooltip>
    </button>
    <q-space />
    <button>
      <q-icon name="keyboard" />Keys
      <q-menu anchor="bottom right" self="bottom left">
        <table class="shortcuts"><tr v-for="[keys, meaning] in shortcuts"><th>{{ keys }}</th><td>{{ meaning }}</td></tr></table>
      </q-menu>
    </button>
  </div>

  <div class="stage" :data-pictures="drawn.pictures" :data-colourings="drawn.colourings">
    <canvas ref="under" />
    <canvas ref="over" :style="{ cursor: isPanning ? 'grab' : 'crosshair' }" @contextmenu.prevent @wheel.prevent="wheel"
      @pointerdown="press" @pointermove="move" @pointerup="release" @pointercancel="release" @pointerleave="leave" @dblclick="closePolygon" />
    <div v-if="failure" class="notice problem" role="alert"><q-icon name="error_outline" />{{ failure }}</div>
    <div v-else class="pill hint"><q-spinner v-if="waiting" size="14px" />{{ waiting || hint }}</div>
    <div v-if="live && unsure !== null" class="pill legend"><i class="hatch" />{{ unsure < 0.005 ? "Unsure on under 1%" : "Unsure on " + Math.round(100 * unsure) + "%: paint there next" }}</div>
    <div class="pill zoom">
      <q-btn flat dense round size="sm" icon="remove" aria-label="Zoom out" @click="stage.zoom(1 / 1.5)" />
      {{ Math.round(100 * scale) }}%
      <q-btn flat dense round size="sm" icon="add" aria-label="Zoom in" @click="stage.zoom(1.5)" />
      <q-btn flat dense round size="sm" icon="fit_screen" aria-label="Fit the image" @click="stage.fit()" />
    </div>
  </div>

  <div class="side">
    <section class="classes">
      <div class="row justify-between items-baseline"><span class="section-title">Classes</span><span v-if="state.classes.length" class="caption q-pr-lg">pixels here</span></div>
      <div class="list" role="radiogroup" aria-label="Classes">
        <div v-for="(one, at) in state.classes" :key="one.number" class="class" :class="{ current: one.number === number }" role="radio"
          :aria-checked="one.number === number" tabindex="0" @click="choose(one)" @keydown.enter.self="choose(one)" @dblclick="edited = { ...one }">
          <b :style="{ background: one.colour }">{{ at < 9 ? at + 1 : "" }}</b>
          <span class="ellipsis col">{{ one.name }}</span>
          <span class="muted">{{ one.pixels.toLocaleString("en") }}</span>
          <q-btn flat dense round size="sm" icon="edit" color="grey-7" :aria-label="'Edit ' + one.name" @click.stop="edited = { ...one }" />
        </div>
      </div>
      <q-input ref="newName" v-model="newName" dense outlined placeholder="Add a class" aria-label="Add a class" @keydown.enter="addClass">
        <template #append><q-btn flat dense round size="sm" icon="add" aria-label="Add" @click="addClass" /></template>
      </q-input>
      <div v-if="state.classes.length < 2" class="muted small">Name each thing to tell apart, such as good and decayed. Call the background belt.</div>
    </section>
    <section v-if="tool === 'brush' || tool === 'eraser'" class="setting">
      Size <q-slider v-model="size" :min="1" :max="${LARGEST_BRUSH}" dense aria-label="Brush size" /><span class="muted">{{ size }} px</span>
    </section>
    <section v-if="tool === 'fill'" class="setting">
      Tolerance <q-slider v-model="tolerance" :min="1" :max="30" dense aria-label="Tolerance" /><span class="muted">{{ tolerance }}%</span>
    </section>
    <section class="spectrum">
      <div class="row justify-between items-baseline no-wrap"><span class="section-title">Spectrum</span><span class="caption place">{{ place }}</span></div>
      <spectrum-chart :axis="capture.axis" :lines="lines" :marker="view === 'band' ? capture.axis[band] : undefined" />
      <div class="muted small">{{ capture.signal[0].toUpperCase() + capture.signal.slice(1) }} at each {{ capture.unit ? "band, in " + capture.unit : "band" }}. Black is the pointer; colours are class means.</div>
    </section>
    <section v-if="capture.notes.length" class="notes"><div v-for="text in capture.notes" class="notice small">{{ text }}</div></section>
    <section class="next">
      <div class="saved small" :class="{ 'text-negative': unsaved }" role="status">
        <q-icon :name="unsaved ? 'cloud_off' : queued ? 'sync' : 'check_circle_outline'" size="16px" />
        <span>{{ unsaved || (queued ? "Saving…" : state.masks ? "Saved in " + capture.sheet : "Each stroke is saved at once.") }}</span>
      </div>
      <q-btn v-if="state.valued" outline no-caps color="primary" :label="'Make a table of the lab values (' + state.valued + ')'" @click="$emit('tabulate')" />
      <q-btn v-if="capture.training" unelevated no-caps color="primary" :href="capture.training" :disable="!state.masks || queued > 0"
        :label="state.masks > 1 ? 'Train on ' + state.masks + ' painted captures' : 'Train on what is painted'" />
    </section>
  </div>

  <q-dialog :model-value="!!edited" @update:model-value="edited = null">
    <q-card v-if="edited" class="ask">
      <div class="section-title">{{ edited.isRemoving ? "Remove this class?" : "Edit the class" }}</div>
      <div v-if="edited.isRemoving">Its paint is removed from every capture. This cannot be undone.</div>
      <q-input v-else v-model="edited.name" autofocus dense outlined label="Name" @keydown.enter="editClass(edited.name)"
        :hint="isTaken ? 'The two classes become one. This cannot be undone.' : 'It changes in every capture.'" />
      <div class="row justify-end q-gutter-sm">
        <q-btn v-if="!edited.isRemoving" flat no-caps color="negative" label="Remove" class="q-mr-auto" @click="edited.isRemoving = true" />
        <q-btn flat no-caps label="Cancel" @click="edited = null" />
        <q-btn v-if="edited.isRemoving" unelevated no-caps color="negative" label="Remove" @click="editClass(null)" />
        <q-btn v-else unelevated no-caps color="primary" :label="isTaken ? 'Join' : 'Save'" @click="editClass(edited.name)" />
      </div>
    </q-card>
  </q-dialog>
  <q-dialog :model-value="!!measured" @update:model-value="measured = null">
    <q-card v-if="measured" class="ask">
      <div class="section-title">This object's lab value</div>
      <q-input v-model="quantity" :autofocus="!quantity" dense outlined label="Quantity" placeholder="such as moisture" />
      <q-input v-model="measured.text" :autofocus="!!quantity" dense outlined label="Value" hint="Leave it empty to remove the value." @keydown.enter="saveValue" />
      <div class="row justify-end q-gutter-sm">
        <q-btn flat no-caps label="Cancel" @click="measured = null" />
        <q-btn unelevated no-caps color="primary" label="Save" @click="saveValue" />
      </div>
    </q-card>
  </q-dialog>
</div>`,

  data() {
    const narrowest = Math.min(this.capture.width, this.capture.height);
    return {
      tools: TOOLS,
      shortcuts: SHORTCUTS,
      views: ["Colour", "Band", "Components"].map((label) => ({ label, value: label.toLowerCase() })),
      state: { classes: [], steps: [0, 0], values: [], quantities: [], masks: 0, valued: 0 },
      view: "colour",
      band: this.capture.axis.length >> 1,
      component: 0,
      tool: "brush",
      number: 0,
      size: Math.min(LARGEST_BRUSH, Math.max(3, Math.round(narrowest / 50))),
      tolerance: 5,
      live: true,
      quantity: "",
      // What the user chose stays as they go from capture to capture.
      ...JSON.parse(sessionStorage.getItem("bandwise painter")),
      newName: "",
      edited: null,
      measured: null,
      isSpaceDown: false,
      scale: 1,
      unsure: null,
      pointer: null,
      means: {},
      queued: 0,
      unsaved: "",
      failure: "",
      waits: ["Opening the capture"],
      drawn: { pictures: 0, colourings: 0 },
    };
  },

  computed: {
    colours() {
      return Object.fromEntries(this.state.classes.map((one) => [one.number, one.colour]));
    },
    isPanning() {
      return this.isSpaceDown || this.tool === "pan";
    },
    hint() {
      const needsClass = !this.state.classes.length && !["value", "pan"].includes(this.tool);
      return needsClass ? "Add a class on the right to start painting." : TOOLS.find((one) => one.id === this.tool).hint;
    },
    waiting() {
      return this.waits.at(-1);
    },
    place() {
      const { x, y, values } = this.pointer ?? {};
      return values ? `${values.includes(null) ? "saturated or empty at " : ""}line ${y}, column ${x}` : "point at the image";
    },
    lines() {
      const means = this.state.classes.filter((one) => this.means[one.number]);
      const lines = means.map((one) => ({ values: this.means[one.number], colour: one.colour, width: 2 }));
      const values = this.pointer?.values;
      return values && !values.includes(null) ? [...lines, { values, colour: "#1c2530", width: 1.2 }] : lines;
    },
    isTaken() {
      const name = this.edited.name.trim().toLowerCase();
      return this.state.classes.some((one) => one.number !== this.edited.number && one.name.toLowerCase() === name);
    },
    choices() {
      const { tool, number, size, tolerance, live, quantity } = this;
      return { tool, number, size, tolerance, live, quantity };
    },
    pictureQuery() {
      return { view: this.view, index: { colour: 0, band: this.band, components: this.component }[this.view] };
    },
  },

  watch: {
    pictureQuery() {
      this.loadPicture();
    },
    choices(choices) {
      sessionStorage.setItem("bandwise painter", JSON.stringify(choices));
      if (this.stage.cursor?.radius) this.stage.cursor.radius = this.size / 2;
      this.stage.draw(false);
    },
    tool() {
      this.dropPolygon();
      this.showOutlines();
    },
    live() {
      this.showLayers(true);
      this.loadColouring();
    },
    quantity() {
      this.showTags();
    },
  },

  async mounted() {
    const { width, height } = this.capture;
    const reported = (work) => coalesced(() => work().catch(this.report));
    this.loadPicture = reported(this.fetchPicture);
    this.loadMask = reported(this.fetchMask);
    this.loadColouring = reported(this.fetchColouring);
    this.loadSpectrum = reported(this.fetchSpectrum);
    this.loadMeans = Quasar.debounce(reported(this.fetchMeans), 700);
    this.send = coalesced(this.sendQueue);
    const afterMove = Quasar.debounce(() => this.stage.picture && this.loadColouring(), 80);
    this.stage = new Stage(this.$refs.under, this.$refs.over, width, height, () => {
      this.scale = this.stage.scale;
      afterMove();
    });
    this.stage.resize();
    addEventListener("keydown", this.keyDown);
    addEventListener("keyup", this.keyUp);
    addEventListener("blur", () => ((this.isSpaceDown = false), this.showLayers(true)));

    // Strokes that a closed tab or a stopped server left unsaved.
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(`${this.capture.key} `));
    this.queue = keys.sort().map((key) => ({ path: "stroke", body: JSON.parse(localStorage.getItem(key)), key }));
    this.queued = this.queue.length;
    await this.loadPicture();
    this.waits.shift();
    await this.poll();
    this.showOutlines();
    setInterval(() => document.hidden || this.poll(), POLL_MS);
  },

  methods: {
    async call(path, query = {}, body = undefined) {
      const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
      const answer = await fetch(`/api/capture/${path}?${new URLSearchParams({ file: this.capture.name, ...query })}`, sent);
      if (answer.ok) return answer;
      throw new ([400, 413, 422, 500].includes(answer.status) ? Refusal : Error)(await answer.text());
    },
    async bytes(path, query) {
      return new Uint8Array(await (await this.call(path, query)).arrayBuffer());
    },
    report(error) {
      const message = error instanceof TypeError ? "bandwise does not answer. Check that it is still running." : error.message;
      if (this.stage.picture) Quasar.Notify.create({ message, type: "warning", textColor: "white" });
      else this.failure = message;
    },
    // Says what is being waited for, if it takes long enough to notice.
    async during(text, work) {
      const timer = setTimeout(() => this.waits.push(text), 300);
      try {
        return await work;
      } finally {
        clearTimeout(timer);
        this.waits = this.waits.filter((one) => one !== text);
      }
    },

    async fetchPicture() {
      const answer = await this.during("Drawing the picture", this.call("picture", this.pictureQuery));
      this.stage.picture = await createImageBitmap(await answer.blob());
      this.stage.draw();
      this.drawn.pictures++;
    },
    async fetchMask() {
      const saved = this.stage.sketches.filter((sketch) => sketch.isSaved);
      this.stage.setMask(await this.bytes("mask"), this.colours);
      this.stage.sketches = this.stage.sketches.filter((sketch) => !saved.includes(sketch));
      this.stage.draw();
    },
    async fetchColouring() {
      if (!this.live) return;
      const area = this.stage.visibleArea();
      const bytes = await this.during("Preparing the live colouring", this.bytes("colouring", area));
      this.unsure = this.stage.setColouring(area, bytes, this.colours);
      this.showLayers(!this.isHiding);
      this.drawn.colourings++;
    },
    async fetchSpectrum() {
      const [x, y] = this.wanted;
      if (x === this.pointer?.x && y === this.pointer?.y) return;
      this.pointer = Object.freeze({ x, y, values: await (await this.call("spectrum", { x, y })).json() });
    },
    async fetchMeans() {
      this.means = Object.freeze(await (await this.call("means")).json());
    },
    async showOutlines() {
      this.showLayers(true);
      if (this.stage.shown.outlines && !this.stage.outlines) {
        await this.during("Finding the objects. The first time takes up to a minute.", this.bytes("outlines")).then((bytes) => this.stage.setOutlines(bytes), this.report);
        this.stage.draw();
      }
    },
    showLayers(shown) {
      this.isHiding = !shown;
      this.stage.shown = { mask: shown, colouring: shown && this.live, outlines: shown && ["object", "value"].includes(this.tool) };
      this.stage.draw();
    },
    showTags() {
      const own = this.state.values.filter((row) => row[this.quantity]);
      this.stage.tags = own.map((row) => ({ x: +row.column + 0.5, y: +row.line + 0.5, text: row[this.quantity] }));
      this.stage.draw(false);
    },

    // Another tab's strokes arrive this way, and unsaved ones are tried again.
    async poll() {
      if (this.queue.length) return this.send();
      const before = this.state;
      try {
        const state = await (await this.call("state")).json();
        if (this.state === before && !this.queue.length) this.accept(state);
      } catch (error) {
        if (error instanceof Refusal) this.failure = error.message;
      }
    },
    accept(state) {
      const drawing = (one) => JSON.stringify([one.version, one.classes, one.masks]);
      const changed = drawing(state) !== drawing(this.state);
      this.state = Object.freeze(state);
      if (!this.colours[this.number]) this.number = state.classes[0]?.number ?? 0;
      this.quantity ||= this.measured ? "" : (state.quantities[0] ?? "");
      this.showTags();
      if (changed) {
        this.loadColouring();
        this.loadMeans();
      }
      if (changed || this.stage.sketches.some((sketch) => sketch.isSaved)) this.loadMask();
    },
    enqueue(request) {
      this.queued = this.queue.push(request);
      this.send();
    },
    async sendQueue() {
      while (this.queue.length) {
        const { path, body, key, sketch = {} } = this.queue[0];
        let state = this.state;
        try {
          state = await (await this.call(path, {}, body)).json();
        } catch (error) {
          if (!(error instanceof Refusal)) {
            const cause = error instanceof TypeError ? "Start bandwise again, and open this capture." : error.message;
            this.unsaved = `Not saved yet, but kept in this browser. ${cause}`;
            return;
          }
          this.report(error);
        }
        this.queue.shift();
        if (key) localStorage.removeItem(key);
        [sketch.isSaved, this.queued, this.unsaved] = [true, this.queue.length, ""];
        this.accept(state);
      }
    },
    commit(sketch) {
      const { tool, number, radius } = sketch;
      const points = sketch.points.map((point) => point.map((value) => +value.toFixed(2)));
      const id = `${Date.now()} ${crypto.randomUUID()}`;
      const body = { id, tool, number, points, radius, tolerance: this.tolerance / 100 };
      const key = `${this.capture.key} ${id}`;
      this.enqueue({ path: "stroke", body, key, sketch });
      localStorage.setItem(key, JSON.stringify(body));
    },
    step(back) {
      this.enqueue({ path: "step", body: { back } });
    },

    startSketch(point) {
      const isEraser = this.tool === "eraser";
      const [tool, number] = isEraser ? ["brush", 0] : [this.tool, this.number];
      const sketch = { tool, number, points: [point], radius: this.size / 2, colour: isEraser ? "#ffffff80" : this.colours[number] + "e6" };
      this.stage.sketches.push(sketch);
      return sketch;
    },
    // The smallest brush covers one pixel only from its centre.
    pointOf(event) {
      const point = this.stage.inImage(this.stage.onScreen(event));
      return this.size === 1 ? point.map((value) => Math.floor(value) + 0.5) : point;
    },
    press(event) {
      const point = this.pointOf(event);
      if (!this.stage.picture || this.failure || this.stroke) return;
      document.activeElement?.blur();
      event.target.setPointerCapture(event.pointerId);
      if (this.isPanning || event.button !== 0) {
        this.grabbed = this.stage.onScreen(event);
      } else if (this.tool === "value") {
        if (this.stage.holds(point)) this.askValue(point).catch(this.report);
      } else if (!this.number) {
        event.preventDefault();
        this.$refs.newName.focus();
      } else if (this.tool === "brush" || this.tool === "eraser") {
        this.stroke = this.startSketch(point);
      } else if (this.tool === "polygon") {
        this.addCorner(point);
      } else if (this.stage.holds(point)) {
        this.commit(this.startSketch(point));
      }
      this.stage.draw(false);
    },
    move(event) {
      const point = this.pointOf(event);
      if (this.grabbed) {
        const place = this.stage.onScreen(event);
        this.stage.pan(...place.map((value, at) => value - this.grabbed[at]));
        this.grabbed = place;
        return;
      }
      this.stroke?.points.push(point);
      const hasSize = !this.isPanning && ["brush", "eraser"].includes(this.tool);
      this.stage.cursor = { point, radius: hasSize ? this.size / 2 : 0 };
      this.stage.draw(false);
      if (this.stage.picture && this.stage.holds(point) && !this.stroke && !this.unsaved) {
        this.wanted = point.map(Math.floor);
        this.loadSpectrum();
      }
    },
    release() {
      if (this.stroke) this.commit(this.stroke);
      this.stroke = this.grabbed = null;
    },
    leave() {
      this.stage.cursor = null;
      this.stage.draw(false);
    },
    wheel(event) {
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.stage.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), this.stage.onScreen(event));
    },
    addCorner(point) {
      const isAt = (corner) => Math.hypot(corner[0] - point[0], corner[1] - point[1]) * this.stage.scale < 6;
      if (!this.polygon) this.polygon = Object.assign(this.startSketch(point), { isOpen: true });
      else if (isAt(this.polygon.points[0])) this.closePolygon();
      else if (!isAt(this.polygon.points.at(-1))) this.polygon.points.push(point);
    },
    closePolygon() {
      if (!(this.polygon?.points.length >= 3)) return;
      this.commit(Object.assign(this.polygon, { isOpen: false }));
      this.polygon = null;
    },
    dropPolygon() {
      this.stage.sketches = this.stage.sketches.filter((sketch) => sketch !== this.polygon);
      this.polygon = null;
      this.stage.draw(false);
    },

    choose(one) {
      this.number = one.number;
      if (["eraser", "value", "pan"].includes(this.tool)) this.tool = "brush";
    },
    // Gives the new state, or nothing after saying why not.
    async change(path, body) {
      try {
        const state = await (await this.call(path, {}, body)).json();
        this.accept(state);
        return state;
      } catch (error) {
        this.report(error);
      }
    },
    async addClass() {
      const state = this.newName.trim() && (await this.change("class", { name: this.newName }));
      if (state) {
        this.choose(state);
        this.newName = "";
      }
    },
    async editClass(name) {
      if (await this.change("class", { number: this.edited.number, name })) this.edited = null;
    },
    async askValue([x, y]) {
      const centre = await (await this.call("object", { x, y })).json();
      const row = this.state.values.find((one) => +one.line === centre[0] && +one.column === centre[1]);
      this.measured = { centre, text: row?.[this.quantity] ?? "" };
    },
    async saveValue() {
      const text = this.measured.text.trim();
      // 1,200 is a thousand times 1.200 to some users, and equal to it to others.
      if (/^-?[1-9]\d{0,2},\d{3}$/.test(text)) return this.report(new Refusal(`Write ${text} with a decimal point, or with no comma.`));
      const value = text ? Number(text.replace(",", ".")) : null;
      if (text && !Number.isFinite(value)) return this.report(new Refusal(`${text} is not a number.`));
      const state = await this.change("value", { centre: this.measured.centre, quantity: this.quantity, value });
      if (state) {
        this.quantity = state.quantities.find((one) => one.toLowerCase() === this.quantity.trim().toLowerCase()) ?? this.quantity;
        this.measured = null;
      }
    },

    neighbour(offset) {
      return this.capture.names[this.capture.names.indexOf(this.capture.name) + offset];
    },
    async open(name) {
      if (!name) return;
      await this.send();
      location.search = new URLSearchParams({ file: name });
    },
    keyDown(event) {
      if (event.target.closest?.("input[type=text], textarea, .q-dialog, .q-menu, .q-select")) return;
      const key = event.key.toLowerCase();
      // AltGr, which some keyboards need for the brackets, arrives as Ctrl with Alt.
      const actions = (event.ctrlKey && !event.altKey) || event.metaKey
        ? { z: () => this.step(!event.shiftKey), y: () => this.step(false) }
        : {
            ...Object.fromEntries(TOOLS.map((one) => [one.key.toLowerCase(), () => (this.tool = one.id)])),
            ...Object.fromEntries(this.state.classes.slice(0, 9).map((one, at) => [at + 1, () => this.choose(one)])),
            "[": () => (this.size = Math.max(1, Math.floor(this.size / 1.25))),
            "]": () => (this.size = Math.min(LARGEST_BRUSH, Math.ceil(this.size * 1.25))),
            "+": () => this.stage.zoom(1.5),
            "=": () => this.stage.zoom(1.5),
            "-": () => this.stage.zoom(1 / 1.5),
            0: () => this.stage.fit(),
            " ": () => (this.isSpaceDown = true),
            l: () => (this.live = !this.live),
            h: () => this.showLayers(false),
            pageup: () => this.open(this.neighbour(-1)),
            pagedown: () => this.open(this.neighbour(1)),
            ...(this.polygon && { enter: this.closePolygon, escape: this.dropPolygon }),
          };
      if (Object.hasOwn(actions, key)) {
        event.preventDefault();
        actions[key]();
      }
    },
    keyUp(event) {
      if (event.key === " ") this.isSpaceDown = false;
      if (event.key.toLowerCase() === "h") this.showLayers(true);
    },
  },
};
