// Runs and cancels executions through MCP's TypeScript SDK. Arguments: those of connect.js.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { call, client } from "./connect.js";

/** @typedef {{id: string, status: string, waitingFor?: string, finalAnswer: string, steps: {result?: object}[]}} Execution */

/**
 * @param {string} name
 * @param {Record<string, unknown>} input
 */
const execution = async (name, input) => /** @type {Execution} */ (await call(name, input));

/** @param {Record<string, unknown>} input */
async function settle(input) {
  let x = await execution("execute", input);
  while (x.status === "running") {
    await setTimeout(50);
    x = await execution("get_execution", { id: x.id });
  }
  return x;
}

const done = await settle({ goal: "Find A7" });
assert.deepEqual([done.status, done.steps[0].result, done.finalAnswer], ["completed", { order: "A7" }, "Found."]);
const gated = await settle({ steps: [{ id: "a", tool: "refund", params: { order: "A7" } }] });
assert.equal(gated.waitingFor, "approval");
assert.equal((await execution("cancel_execution", { id: gated.id })).status, "cancelled");
assert((await client.callTool({ name: "execute", arguments: { steps: [{ id: "a", tool: "nope" }] } })).isError);
await client.close();
console.log("passed");
