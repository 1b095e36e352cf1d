// A sample MCP server on stdio. The SDK turns an exception in a tool into a tool error.

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

import { OPERATIONS, calculate, cityInfo } from "./logic.js";

const READ_ONLY = { readOnlyHint: true, openWorldHint: false };

function createServer(): McpServer {
  const server = new McpServer({ name: "typescript-sample", version: "1.0.0" });

  server.registerTool(
    "calculate",
    {
      description: "Add, subtract, multiply or divide two numbers.",
      inputSchema: z.object({
        a: z.number().describe("The first number."),
        b: z.number().describe("The second number."),
        operation: z.enum(OPERATIONS).describe("What to do with the two numbers."),
      }),
      annotations: READ_ONLY,
    },
    ({ a, b, operation }) => ({
      content: [{ type: "text", text: String(calculate(a, b, operation)) }],
    }),
  );

  server.registerTool(
    "getCityInfo",
    {
      description: "Look up facts about a Chinese city, including its best-known sight.",
      inputSchema: z.object({
        city: z.string().describe("The city's name in Chinese or English, such as 北京 or Beijing."),
      }),
      annotations: READ_ONLY,
    },
    ({ city }) => ({ content: [{ type: "text", text: cityInfo(city) }] }),
  );

  return server;
}

serveStdio(createServer);
