// Act with an ONNX export in onnxruntime-web, the build that browsers use. No Python is involved.
//   npm install
//   node act.mjs policy-1.onnx '[0, 0, 0.05, 0]'
import { readFile } from "node:fs/promises";
import * as ort from "onnxruntime-web";

const [path, text] = process.argv.slice(2);
const values = Float32Array.from(JSON.parse(text));

ort.env.wasm.numThreads = 1;
// In a browser, pass the file's URL in place of its bytes.
const session = await ort.InferenceSession.create(await readFile(path));
const observation = new ort.Tensor("float32", values, [1, values.length]);
const { action } = await session.run({ observation });
console.log(JSON.stringify(Array.from(action.data, Number)));
