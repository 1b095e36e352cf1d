// Makes each request on stdin through the TypeScript SDK, whose major version is the one argument.
import { createInterface } from "node:readline";
import { inspect } from "node:util";

console.log = console.info = console.debug = console.error;

const first = process.argv[2] === "1";
const load = (inFirst, inSecond = "") =>
  import(first ? `@modelcontextprotocol/sdk/${inFirst}.js` : `@modelcontextprotocol/client${inSecond}`);
const { Client } = await load("client/index");
const types = await load("types");
const patient = { timeout: 2 ** 31 - 1 };

const transports = {
  stdio: async ({ command: [command, ...args], env }) =>
    new (await load("client/stdio", "/stdio")).StdioClientTransport({ command, args, env }),
  http: async ({ url, headers }) =>
    new (await load("client/streamableHttp")).StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }),
  sse: async ({ url, headers }) => new (await load("client/sse")).SSEClientTransport(new URL(url), { requestInit: { headers } }),
};
const askable = {
  "elicitation/create": types.ElicitRequestSchema,
  "sampling/createMessage": types.CreateMessageRequestSchema,
  "roots/list": types.ListRootsRequestSchema,
};

const say = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);
let client, transport;

async function connect(params) {
  const answers = Object.entries(params.answers);
  const capabilities = Object.fromEntries(answers.map(([method]) => [method.split("/")[0], {}]));
  client = new Client({ name: "mcp-layers", version: "1" }, { capabilities });
  client.onerror = (error) => console.error(told(error));
  for (const [method, result] of answers) client.setRequestHandler(first ? askable[method] : method, () => result);
  transport = await transports[params.transport](params);
  await client.connect(reported(transport), patient);
}

function reported(transport) {
  const report = (key, pass) => (message, ...rest) => (say({ [key]: message }), pass.call(transport, message, ...rest));
  const start = transport.start;
  transport.send = report("sent", transport.send);
  // Only now has the client set its handler.
  transport.start = () => {
    transport.onmessage = report("heard", transport.onmessage);
    return start.call(transport);
  };
  return transport;
}

async function close() {
  const [closing, session] = [client, transport];
  await session?.terminateSession?.().catch(() => {});
  if (closing) closing.onerror = undefined;
  await closing?.close();
}

const methods = {
  ready: () => {},
  connect,
  close,
  "tools/list": (params) => client.listTools(params, patient),
  "tools/call": (params) => (first ? client.callTool(params, undefined, patient) : client.callTool(params, patient)),
  "resources/list": (params) => client.listResources(params, patient),
  "resources/templates/list": (params) => client.listResourceTemplates(params, patient),
  "resources/read": (params) => client.readResource(params, patient),
  "prompts/list": (params) => client.listPrompts(params, patient),
  "prompts/get": (params) => client.getPrompt(params, patient),
};

function told(error) {
  const own = `${error?.name}: ${error?.message}`.replace(/\s+/g, " ");
  return error?.cause ? `${own}, caused by ${told(error.cause)}` : own;
}

async function answer({ id, method, params }) {
  try {
    return { id, result: (await methods[method](params ?? undefined)) ?? {} };
  } catch (error) {
    return { id, raised: told(error), trace: inspect(error) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  answer(JSON.parse(line)).then(say);
}
process.exit();
