// @ts-check
// Keeps a page current, and sends its forms without leaving it. The server renders everything.

/**
 * @typedef {object} MorphOptions
 * @property {"innerHTML"} morphStyle
 * @property {{beforeNodeMorphed(node: Element): boolean, beforeAttributeUpdated(name: string): boolean}} callbacks
 */
/** @type {{morph(element: Element, html: string, options: MorphOptions): void}} */
const morpher = Reflect.get(window, "Idiomorph");

const main = /** @type {HTMLElement} */ (document.getElementById("main"));
const problem = /** @type {HTMLElement} */ (document.getElementById("problem"));
const connection = document.getElementById("connection");
const retryMilliseconds = 1000;

/** @param {string} html What the reader has typed, opened or scrolled stays as it is. */
function show(html) {
  const following = [...main.querySelectorAll("[data-follow]")].filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 40);
  morpher.morph(main, html, {
    morphStyle: "innerHTML",
    callbacks: {
      beforeNodeMorphed: (node) => !(node instanceof Element && node.matches("input:not([type=hidden]), textarea, select")),
      beforeAttributeUpdated: (name) => name !== "open" && name !== "aria-busy",
    },
  });
  following.forEach(scrollToEnd);
}

/** @param {Element} log */
function scrollToEnd(log) {
  log.scrollTop = log.scrollHeight;
}

/** @type {EventSource | undefined} */
let source;

// A hidden tab gives up its stream, since a browser allows a host only six connections.
function connect() {
  source?.close();
  if (!connection || document.hidden) return;
  const current = (source = new EventSource(location.href));
  current.onmessage = (event) => {
    show(event.data);
    if (connection.dataset.state !== "live") [connection.dataset.state, connection.textContent] = ["live", "Live"];
  };
  current.onerror = async () => {
    const refused = current.readyState === EventSource.CLOSED;
    current.close();
    [connection.dataset.state, connection.textContent] = ["lost", "Reconnecting"];
    setTimeout(() => source === current && connect(), retryMilliseconds);
    const answer = refused ? await fetch(location.href, { method: "HEAD" }).catch(() => null) : null;
    if (answer?.status === 401) location.reload();
  };
}

/** @param {SubmitEvent} event A form with data-stay keeps the reader on this page, which then updates itself. */
async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.hasAttribute("data-stay")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const body = new URLSearchParams();
  new FormData(form, event.submitter).forEach((value, name) => body.append(name, String(value)));
  const message = form.querySelector("textarea");
  const typed = message?.value ?? "";
  if (message) message.value = "";
  [form.ariaBusy, problem.textContent] = ["true", ""];
  try {
    const response = await fetch(event.submitter?.getAttribute("formaction") ?? form.action, { method: "POST", body, redirect: "manual" });
    if (response.type !== "opaqueredirect") problem.textContent = await response.text();
  } catch {
    problem.textContent = "The server could not be reached. Try again.";
  }
  if (message && problem.textContent) message.value ||= typed;
  form.ariaBusy = null;
}

/** @param {KeyboardEvent} event */
function press(event) {
  if (event.key === "Escape") problem.textContent = "";
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.target instanceof HTMLTextAreaElement) {
    event.preventDefault();
    event.target.form?.requestSubmit();
  }
}

document.addEventListener("submit", submit);
document.addEventListener("keydown", press);
document.addEventListener("visibilitychange", connect);
window.addEventListener("pagehide", () => source?.close());
problem.addEventListener("click", () => (problem.textContent = ""));
main.querySelectorAll("[data-follow]").forEach(scrollToEnd);
connect();
