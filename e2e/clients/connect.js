// Connects MCP's TypeScript SDK. Arguments: "http" URL KEY, or "stdio" COMMAND...
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [kind, target, ...rest] = process.argv.slice(2);
export const client = new Client({ name: "test", version: "1" });
await client.connect(
  kind === "http"
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } } })
    : new StdioClientTransport({ command: target, args: rest }),
);

/**
 * @param {string} name
 * @param {Record<string, unknown>} input
 * @returns {Promise<object>}
 */
export async function call(name, input) {
  const { isError, content: [first], structuredContent } = await client.callTool({ name, arguments: input });
  assert(!isError && first.type === "text", JSON.stringify(first));
  assert.deepEqual(structuredContent, JSON.parse(first.text));
  return JSON.parse(first.text);
}
