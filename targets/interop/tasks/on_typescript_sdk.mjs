// Tasks as 2025-11-25 has them, on version 1 of the TypeScript SDK.
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const capabilities = { tasks: { list: {}, cancel: {}, requests: { tools: { call: {} } } } };
const server = new McpServer({ name: "tea", version: "1" }, { capabilities, taskStore: new InMemoryTaskStore() });

for (const [name, taskSupport] of [["brew", "required"], ["steep", "optional"]]) {
  const inputSchema = { tea: z.string().describe("Its name.") };
  server.experimental.tasks.registerToolTask(name, { description: `Lets a tea ${name}.`, inputSchema, execution: { taskSupport } }, {
    async createTask({ tea }, { taskStore }) {
      const task = await taskStore.createTask({ pollInterval: 100 });
      const result = { content: [{ type: "text", text: `${tea} is ready` }] };
      // The store refuses a result for a task that has been cancelled.
      setTimeout(() => taskStore.storeTaskResult(task.taskId, "completed", result).catch(() => {}), 300);
      return { task };
    },
    getTask: (_, { taskId, taskStore }) => taskStore.getTask(taskId),
    getTaskResult: (_, { taskId, taskStore }) => taskStore.getTaskResult(taskId),
  });
}

await server.connect(new StdioServerTransport());
