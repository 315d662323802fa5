// node run.mjs MODULE.wasm FOLDER...
import { readdirSync, readFileSync } from "node:fs";

const [path, ...folders] = process.argv.slice(2);
const module = await WebAssembly.compile(readFileSync(path));
const bytesAt = (start, length) => new Uint8Array(wasm.memory.buffer, start, length);

// tract links a random source for ONNX's Random ops, which these models never call.
const imports = { env: {} };
for (const { module: scope, name } of WebAssembly.Module.imports(module)) {
  (imports[scope] ??= {})[name] = () => {
    throw new Error(`${name} was called`);
  };
}
imports.env.report = (start, length) => console.error(new TextDecoder().decode(bytesAt(start, length)));
const wasm = (await WebAssembly.instantiate(module, imports)).exports;

for (const folder of folders) {
  const tensors = readdirSync(`${folder}/test_data_set_0`).sort();
  for (const name of ["model.onnx", ...tensors.map((name) => `test_data_set_0/${name}`)]) {
    const file = readFileSync(`${folder}/${name}`);
    bytesAt(wasm.add_file(file.length), file.length).set(file);
  }
  const passed = wasm.check();
  console.log(passed ? "ok  " : "FAIL", folder);
  if (!passed) process.exitCode = 1;
}
