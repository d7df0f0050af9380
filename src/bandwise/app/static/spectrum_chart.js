// A small line chart. It is redrawn for every move of the pointer, which a plotting library is too slow for.

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [280, 150, 38, 20];

function ticks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => +((first + at) * step).toPrecision(6));
}

export default {
  props: { axis: Array, lines: Array, marker: Number }, // a line is { values, colour, width }
  template: `
    <svg class="chart" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="Spectra">
      <g v-for="tick in upTicks">
        <line x1="${LEFT}" x2="${WIDTH}" :y1="y(tick)" :y2="y(tick)" stroke="#e6eaee" />
        <text x="${LEFT - 5}" :y="y(tick) + 3" text-anchor="end">{{ tick >= 10000 ? tick / 1000 + "k" : tick }}</text>
      </g>
      <text v-for="tick in acrossTicks" :x="x(tick)" y="${HEIGHT - 5}" text-anchor="middle">{{ tick }}</text>
      <line v-if="marker !== undefined" :x1="x(marker)" :x2="x(marker)" y1="0" y2="${HEIGHT - BOTTOM}" stroke="#8894a0" />
      <polyline v-for="line in lines" :points="points(line)" fill="none" :stroke="line.colour" :stroke-width="line.width" />
    </svg>`,
  computed: {
    across() {
      return [Math.min(...this.axis), Math.max(...this.axis) + (this.axis.length < 2)];
    },
    up() {
      const [low, high] = this.lines
        .flatMap((line) => line.values)
        .reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [0, 0]);
      return [low, high > low ? 1.05 * high : 1];
    },
    acrossTicks() {
      return ticks(...this.across, 5);
    },
    upTicks() {
      return this.lines.length ? ticks(...this.up, 5) : [];
    },
  },
  methods: {
    x(position) {
      return LEFT + ((WIDTH - LEFT - 14) * (position - this.across[0])) / (this.across[1] - this.across[0]);
    },
    y(value) {
      return 6 + ((HEIGHT - BOTTOM - 6) * (this.up[1] - value)) / (this.up[1] - this.up[0]);
    },
    points(line) {
      return line.values.map((value, at) => `${this.x(this.axis[at]).toFixed(1)},${this.y(value).toFixed(1)}`).join(" ");
    },
  },
};
