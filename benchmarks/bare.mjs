// What a person would write with the TypeScript SDK: connect to the URL, list everything, and make two calls.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const client = new Client({ name: "bare", version: "1" });
const transport = new StreamableHTTPClientTransport(new URL(process.argv[2]));
await client.connect(transport);
await client.listTools();
await client.listResources();
await client.listResourceTemplates();
await client.listPrompts();
await client.callTool({ name: "echo", arguments: { words: "tea" } });
await client.callTool({ name: "divide", arguments: { a: 1, b: 2 } });
await transport.terminateSession();
await client.close();
