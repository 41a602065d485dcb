// Chats through OpenAI's Node SDK. Arguments: base URL, key.
import assert from "node:assert/strict";
import OpenAI from "openai";

const plan = "1. Export é🚀\n2. Import";
const [baseURL, apiKey] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey, maxRetries: 0 });

/** @param {string} content */
const asking = (content) => ({ model: "deputy", messages: [{ role: /** @type {const} */ ("user"), content }] });

assert.deepEqual((await client.models.list()).data.map((model) => model.id), ["deputy", "deputy-plain"]);

const whole = await client.chat.completions.create(asking("Plan it."));
const streamed = await client.chat.completions.stream({ ...asking("Plan it."), stream_options: { include_usage: true } }).finalChatCompletion();
for (const reply of [whole, streamed]) {
  assert.deepEqual([reply.choices[0].message.content, reply.choices[0].finish_reason, reply.usage?.total_tokens], [plan, "stop", 42]);
}

await assert.rejects(client.chat.completions.stream(asking("break")).finalChatCompletion(), OpenAI.APIError);
await assert.rejects(client.chat.completions.create(asking("break")), OpenAI.InternalServerError);
await assert.rejects(client.chat.completions.create(asking("")), OpenAI.BadRequestError);
await assert.rejects(client.withOptions({ apiKey: "wrong" }).models.list(), OpenAI.AuthenticationError);
console.log("passed");
