// The official TypeScript client tries each part of MCP on the "everything" server, and prints what it saw.
// Its argument is JSON: {url} or {command, args}, and {capabilities, user}.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const { url, command, args, capabilities, user = "kim" } = JSON.parse(process.argv[2]);
const client = new Client({ name: "tour", version: "1" }, { capabilities });
const seen = { questions: [] };
const notices = [];
let root = `file:///home/${user}`;

client.fallbackNotificationHandler = async (notice) => notices.push(notice);
async function noticed(method, text = "") {
  for (let tries = 0; tries < 3000; tries++) {
    const found = notices.find((each) => each.method === method && JSON.stringify(each).includes(text));
    if (found) return found.params;
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  throw new Error(`no ${method} with ${text} among ${JSON.stringify(notices)}`);
}
const call = (name, values = {}, options = {}) => client.callTool({ name, arguments: values }, undefined, options);
const failure = (request) => request.then(() => null, (error) => error.code);

if (capabilities.elicitation) {
  client.setRequestHandler(types.ElicitRequestSchema, ({ params }) => {
    seen.questions.push({ ...params, mode: params.mode ?? "form" });
    return params.mode === "url" ? { action: "accept" } : { action: "accept", content: { name: user, integer: 7 } };
  });
  client.setRequestHandler(types.CreateMessageRequestSchema, ({ params }) => {
    seen.questions.push(params);
    return { model: "none", role: "assistant", content: { type: "text", text: `Hello, ${user}.` } };
  });
  client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [{ uri: root }] }));
}
const transport = url
  ? new StreamableHTTPClientTransport(new URL(url))
  : new StdioClientTransport({ command, args, env: process.env });
await client.connect(transport);

seen.capabilities = client.getServerCapabilities();
seen.server = [client.getServerVersion(), client.getInstructions(), await client.ping()];
seen.tools = (await client.listTools()).tools;
seen.lists = [await client.listPrompts(), await client.listResources(), await client.listResourceTemplates()];
const { uri } = seen.lists[1].resources[0];
seen.resource = await client.readResource({ uri });
seen.prompt = await client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } });
const ref = { type: "ref/prompt", name: "completable-prompt" };
seen.completion = await client.complete({ ref, argument: { name: "department", value: "E" } });
seen.errors = [await failure(client.readResource({ uri: "demo://none" })), await failure(client.getPrompt({ name: "none" }))];

seen.results = [
  await call("echo", { message: "Grüße\n" }),
  await call("get-sum", { a: "one" }),
  await call("get-tiny-image"),
  await call("get-structured-content", { location: "Chicago" }),
  await call("get-annotated-message", { messageType: "error", includeImage: true }),
  await call("get-resource-links", { count: 2 }),
];
seen.progress = [];
const onprogress = (report) => seen.progress.push(report);
seen.results.push(await call("trigger-long-running-operation", { duration: 0.6, steps: 3 }, { onprogress }));

await client.subscribeResource({ uri });
await call("toggle-subscriber-updates");
seen.updated = (await noticed("notifications/resources/updated")).uri;
await call("toggle-subscriber-updates");
if (seen.capabilities.logging) {
  await noticed("notifications/message", "Received Subscribe");
  await client.setLoggingLevel("error");
}
await client.unsubscribeResource({ uri });

if (capabilities.elicitation) {
  await client.setLoggingLevel("info");
  const page = { url: "https://consent.example/", elicitationId: "e-1" };
  seen.results.push(
    await call("trigger-elicitation-request"),
    await call("trigger-url-elicitation", page),
    await call("trigger-sampling-request", { prompt: "Greet me." }),
    await call("get-roots-list"),
  );
  seen.errors.push(await failure(call("trigger-url-elicitation", { ...page, errorPath: true })));
  root += "/moved";
  await client.sendRootsListChanged();
  for (let tries = 0; tries < 600 && !JSON.stringify(seen.roots ?? "").includes(root); tries++) {
    await new Promise((resolve) => setTimeout(resolve, 50));
    seen.roots = await call("get-roots-list");
  }
}
seen.logs = notices.filter((each) => /Received (S|Uns)ubscribe/.test(each.params?.data)).map((each) => each.params.level);
if (url) await transport.terminateSession();
await client.close();
console.log(JSON.stringify(seen));
