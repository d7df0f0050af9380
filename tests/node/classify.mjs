// Usage: node classify.mjs MODEL.onnx < spectra.json, where the input is a list of calibrated spectra.
import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(process.argv[2]));
const rows = JSON.parse(readFileSync(0, "utf8"));
const spectra = new ort.Tensor("float32", Float32Array.from(rows.flat()), [rows.length, rows[0].length]);
const { probabilities, novelty } = await session.run({ spectra });

const classes = probabilities.dims[1];
const verdicts = rows.map((_, row) => ({
  probabilities: Array.from(probabilities.data.subarray(row * classes, (row + 1) * classes)),
  unknown: !(novelty.data[row] <= 1),
}));
console.log(JSON.stringify(verdicts));
