// Times tract-spatial beside onnxruntime-web, on one thread. `compare` builds the module and runs this.
//
//     node peers.mjs MODULE.wasm FOLDER...
//
// Prints one Markdown row per folder, in ms. onnxruntime-web copies its inputs into wasm memory and its
// outputs out of it, and our module does not, so `net` is the speed-up with `copies` taken off its time.
// A peer that refuses a case or gets it wrong has a dash. A wrong answer of ours ends the run.
import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import onnxProto from "onnx-proto";
import * as ort from "onnxruntime-web";

const ROUNDS = 3;
const ROUND_MS = 60;
// By ONNX's number for the type.
const ARRAYS = { 1: Float32Array, 2: Uint8Array, 7: BigInt64Array };

function readCase(folder) {
  const data = `${folder}/test_data_set_0`;
  const tensors = (stem) =>
    readdirSync(data)
      .filter((name) => name.startsWith(stem))
      .sort()
      .map((name) => {
        const file = readFileSync(`${data}/${name}`);
        const { dataType, dims, rawData } = onnxProto.onnx.TensorProto.decode(file);
        return { file, dims: dims.map(Number), values: new ARRAYS[dataType](new Uint8Array(rawData).buffer) };
      });
  return { model: readFileSync(`${folder}/model.onnx`), inputs: tensors("input"), outputs: tensors("output") };
}

// The fraction of `got` that is within the default tolerance of `tract-spatial check`. Bytes may be
// one step off, because the quantized workloads expect onnxruntime's rounding of near ties.
function agreement(got, { values }) {
  const tolerance = values instanceof Float32Array ? 1e-3 : 0;
  const step = values instanceof Uint8Array ? 1 : 0;
  let count = 0;
  for (let at = 0; at < values.length; at++) {
    const expected = Number(values[at]);
    count += Math.abs(Number(got[at]) - expected) <= step + tolerance * (1 + Math.abs(expected));
  }
  return got.length === values.length ? count / values.length : 0;
}

async function product(module, { model, inputs, outputs }) {
  const bytesAt = (start, length) => new Uint8Array(wasm.memory.buffer, start >>> 0, length);
  const fail = (message) => {
    throw new Error(message);
  };
  // tract links a random source for ONNX's Random ops, which these models never call.
  const imports = {};
  for (const { module: scope, name } of WebAssembly.Module.imports(module)) {
    (imports[scope] ??= {})[name] = () => fail(`${name} was called`);
  }
  imports.env.fail = (start, length) => fail(new TextDecoder().decode(bytesAt(start, length)));
  const wasm = (await WebAssembly.instantiate(module, imports)).exports;

  for (const file of [model, ...inputs.map((input) => input.file)]) {
    bytesAt(wasm.add_file(file.length), file.length).set(file);
  }
  wasm.load();
  wasm.run();
  outputs.forEach((expected, index) => {
    const bytes = bytesAt(wasm.output_start(index), wasm.output_length(index)).slice();
    if (agreement(new expected.values.constructor(bytes.buffer), expected) < 1) fail(`output ${index} is wrong`);
  });
  return wasm.run;
}

async function peer(session, { inputs, outputs }) {
  const named = inputs.map(({ values, dims }, index) => [session.inputNames[index], new ort.Tensor(values, dims)]);
  const feed = Object.fromEntries(named);
  const run = () => session.run(feed);
  const got = (await run())[session.outputNames[0]].data;
  // Near ties may fall either way.
  return agreement(got, outputs[0]) > 0.99 ? run : undefined;
}

function copies({ inputs, outputs }) {
  const places = inputs.map(({ values }) => values.slice());
  return () => {
    inputs.forEach(({ values }, index) => places[index].set(values));
    return outputs.map(({ values }) => values.slice());
  };
}

async function medianMs(run) {
  const times = [];
  const deadline = performance.now() + ROUND_MS;
  do {
    const start = performance.now();
    await run();
    times.push(performance.now() - start);
  } while (performance.now() < deadline);
  return times.sort((a, b) => a - b)[times.length >> 1];
}

// Contenders take turns and each keeps its best round, because shared machines are noisy.
async function measure(module, folder) {
  const data = readCase(folder);
  const refused = () => undefined;
  const session = await ort.InferenceSession.create(data.model, { logSeverityLevel: 4 }).catch(refused);
  const runs = [session && (await peer(session, data).catch(refused)), copies(data), await product(module, data)];
  const best = runs.map((run) => (run ? Infinity : NaN));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, run] of runs.entries()) {
      if (run) best[index] = Math.min(best[index], await medianMs(run));
    }
  }
  await session?.release();
  return best;
}

function summary(ratios) {
  const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
  return `geometric mean ${mean.toFixed(2)}, worst ${Math.min(...ratios).toFixed(2)}`;
}

const [path, ...folders] = process.argv.slice(2);
const module = await WebAssembly.compile(readFileSync(path));
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "fatal";
const families = {};
console.log(`| workload | onnxruntime-web | copies | product | speed-up | net |\n|${" --- |".repeat(6)}`);
for (const folder of folders) {
  const name = basename(folder);
  const [theirs, copying, ours] = await measure(module, folder).catch((cause) => {
    throw new Error(`${name} fails`, { cause });
  });
  const row = [theirs, copying, ours, theirs / ours, (theirs - copying) / ours];
  console.log(`| ${name} | ${row.map((value) => (isNaN(value) ? "-" : Number(value.toPrecision(3)))).join(" | ")} |`);
  for (const family of isNaN(theirs) ? [] : [name.split("-")[0], "all"]) (families[family] ??= []).push(row);
}
console.log();
for (const [family, rows] of Object.entries(families).sort()) {
  console.log(`${family}: ${summary(rows.map((row) => row[3]))}; net: ${summary(rows.map((row) => row[4]))}`);
}
