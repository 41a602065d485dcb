// Keeps a plan through MCP's TypeScript SDK. Arguments: those of connect.js. Input: three updates.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { call, client } from "./connect.js";

/** @type {Record<string, string>[]} */
const updates = JSON.parse(readFileSync(0, "utf8"));
const names = (await client.listTools()).tools.map((tool) => tool.name);
for (const name of ["update_plan", "get_entity", "list_entities", "plan"]) assert(names.includes(name), name);
assert.deepEqual(await call("list_entities", { type: "plan" }), { plans: [] });
const expected = {};
for (const [i, version] of [1, 2, 2].entries()) {
  await call("update_plan", updates[i]);
  Object.assign(expected, updates[i], { version });
  const plan = await call("get_entity", { type: "plan", name: updates[i].name });
  assert.deepEqual(plan, { ...plan, ...expected });
}
assert((await client.callTool({ name: "update_plan", arguments: { name: "x", status: "done" } })).isError);
const { resources } = await client.listResources();
const [read] = (await client.readResource({ uri: resources[0].uri })).contents;
assert("text" in read && read.text.includes(updates[1].body));
await client.close();
console.log("passed");
