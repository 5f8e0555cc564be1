// A client on the TypeScript SDK, which ts_client.py drives one step at a time.
//
// The argument is JSON: {flavour, target, answers}. `target` is a command as a list, or a URL that ends in
// /mcp or /sse. `answers` holds the reply to each kind of request that the server may make.
// Each line of stdin is a step, {method, params, ...}, and gets one line, {result} or {error}. So does
// connecting. Whatever the server sends on its own is printed as {event: {method, params}}.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(new URL("../../.tools/npm/", import.meta.url));
const { flavour, target, answers } = JSON.parse(process.argv[2]);

const print = (line) => process.stdout.write(JSON.stringify(line) + "\n");
const report = ({ method, params }) => print({ event: { method, params: params ?? {} } });
const identity = { name: "interop", version: "0" };
const capabilities = { sampling: {}, elicitation: { form: {} }, roots: { listChanged: true } };

function version1() {
  const load = (path) => require(`@modelcontextprotocol/sdk/${path}.js`);
  const types = load("types");
  const client = new (load("client/index").Client)(identity, { capabilities });
  const schemas = {
    "sampling/createMessage": types.CreateMessageRequestSchema,
    "elicitation/create": types.ElicitRequestSchema,
    "roots/list": types.ListRootsRequestSchema,
  };
  return {
    client,
    transports: { ...load("client/stdio"), ...load("client/sse"), ...load("client/streamableHttp") },
    handle: (method, handler) => client.setRequestHandler(schemas[method], handler),
    callTool: (params, options) => client.callTool(params, undefined, options),
    async callAsTask(params) {
      for await (const message of client.experimental.tasks.callToolStream(params, undefined, { task: {} })) {
        if (message.type === "result") return message.result;
        if (message.type === "error") throw message.error;
        report({ method: message.type, params: message.task });
      }
    },
  };
}

function version2(mode) {
  const sdk = require("@modelcontextprotocol/client");
  const client = new sdk.Client(identity, { capabilities, versionNegotiation: { mode } });
  return {
    client,
    transports: { ...sdk, ...require("@modelcontextprotocol/client/stdio") },
    handle: (method, handler) => client.setRequestHandler(method, handler),
    callTool: (params, options) => client.callTool(params, options),
  };
}

const flavours = { ts1: version1, "ts2-legacy": () => version2("legacy"), "ts2-auto": () => version2("auto") };
const { client, transports, handle, callTool, callAsTask } = flavours[flavour]();

function openTransport() {
  if (Array.isArray(target)) {
    return new transports.StdioClientTransport({ command: target[0], args: target.slice(1), env: process.env });
  }
  const { SSEClientTransport, StreamableHTTPClientTransport } = transports;
  return new (target.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport)(new URL(target));
}

async function connect() {
  for (const [method, answer] of Object.entries(answers)) {
    handle(method, async (request) => (report(request), answer));
  }
  // The SDK's own progress handler misses a notification that arrives in one read with the result.
  client.removeNotificationHandler("notifications/progress");
  client.fallbackNotificationHandler = async (notification) => report(notification);
  const transport = openTransport();
  // Version 1 tells the revision to its transport only.
  let revision;
  const tell = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (agreed) => ((revision = agreed), tell?.(agreed));
  await client.connect(transport);
  return {
    revision: client.getNegotiatedProtocolVersion?.() ?? revision,
    serverInfo: client.getServerVersion(),
    capabilities: client.getServerCapabilities(),
    instructions: client.getInstructions() ?? null,
  };
}

let detached;

function call({ params, progress, detach, task }) {
  if (progress) params._meta = { progressToken: "interop" };
  if (!detach) return task ? callAsTask(params) : callTool(params);
  const { signal } = (detached = new AbortController());
  callTool(params, { signal }).catch((error) => {
    if (!signal.aborted) throw error;
  });
}

const methods = {
  cancel: () => detached.abort("no longer needed"),
  "completion/complete": (params) => client.complete(params),
  "logging/setLevel": (params) => client.setLoggingLevel(params.level),
  "notifications/roots/list_changed": () => client.sendRootsListChanged(),
  ping: () => client.ping(),
  "prompts/get": (params) => client.getPrompt(params),
  "prompts/list": () => client.listPrompts(),
  "resources/list": () => client.listResources(),
  "resources/read": (params) => client.readResource(params),
  "resources/subscribe": (params) => client.subscribeResource(params),
  "resources/templates/list": () => client.listResourceTemplates(),
  "tools/list": () => client.listTools(),
};

async function answer(work) {
  try {
    print({ result: (await work()) ?? null });
  } catch (error) {
    print({ error: { code: error.code ?? null, message: error.message } });
  }
}

await answer(connect);
for await (const line of createInterface({ input: process.stdin })) {
  const step = JSON.parse(line);
  await answer(() => (step.method === "tools/call" ? call(step) : methods[step.method](step.params)));
}
await client.close();
