// @ts-check

/** @typedef {{from: "user" | "assistant" | "staff", text: string}} Line */

const messages = /** @type {HTMLElement} */ (document.querySelector("#messages"));
const problem = /** @type {HTMLElement} */ (document.querySelector("#problem"));
const input = /** @type {HTMLInputElement} */ (document.querySelector("input"));

/**
 * Calls the shop, and shows why if that fails.
 * @param {string} method
 * @param {URLSearchParams} [body]
 * @returns {Promise<Response | undefined>}
 */
async function call(method, body) {
  const response = await fetch("messages", { method, body }).catch(() => undefined);
  if (response?.ok) return response;
  problem.textContent = (await response?.text()) ?? "The shop cannot be reached.";
}

let shown = "";

async function refresh() {
  const text = await (await call("GET"))?.text();
  if (!text || text === shown) return;
  shown = text;
  problem.textContent = "";
  const lines = /** @type {Line[]} */ (JSON.parse(text));
  messages.replaceChildren(...lines.map((line) => Object.assign(document.createElement("p"), { className: line.from, textContent: line.text })));
  input.scrollIntoView({ block: "nearest" });
}

// The key stays until the text changes, so sending again after a failure stores nothing twice.
let key = "";
input.addEventListener("input", () => (key = String(Math.random())));

input.form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = input.value;
  input.value = "";
  if (!(await call("POST", new URLSearchParams({ text, key })))) input.value ||= text;
  await refresh();
});

document.querySelector("#erase")?.addEventListener("click", () => call("DELETE").then(refresh));

// Polling also brings what comes later: a reply by staff, or the result of an approved action.
await refresh();
setInterval(refresh, 700);
