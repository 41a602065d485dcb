// @ts-check
// <deputy-plan src="/plans/ID"> shows a plan live, with a box to tick for each step, and Approve and Reject while it is pending.
// It reads SRC/watch, patches SRC/steps/ID, and posts to SRC/approve and SRC/reject. Point src at your own backend, which holds the key.

/** @typedef {{id: string, text: string, status: "todo" | "doing" | "done" | "skipped", line?: number}} Step */

/**
 * @typedef {object} Plan
 * @property {Step[]} steps
 * @property {string} title
 * @property {string} content
 * @property {number} version
 * @property {boolean} approved
 * @property {{approval?: string, approvedBy?: string, rejectedBy?: string, rejectionReason?: string}} metadata
 */

const styles = new CSSStyleSheet();
styles.replaceSync(`
  :host { display: block; border: 1px solid #8886; border-radius: 8px; padding: 1rem; }
  :host([hidden]), [hidden] { display: none; }
  h2 { margin: 0; font-size: 1.15em; overflow-wrap: anywhere; }
  [part=content] { overflow-wrap: anywhere; margin: .75rem 0; }
  [part=content] > * { margin: .25em 0; white-space: pre-wrap; }
  [part=content] > .spaced { margin-top: .75em; }
  h3 { font-size: 1em; }
  [part~=step] { display: flex; align-items: baseline; gap: .5em; }
  [part~=step] input { flex: none; }
  [part~=skipped] span { text-decoration: line-through; }
  [part=status] { font-weight: 600; }
  [part=error]:empty { display: none; }
  form { display: flex; flex-wrap: wrap; gap: .5rem; }
  input { flex: 1 1 12rem; }
  input, button { font: inherit; padding: .35rem .75rem; }
`);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} part
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @returns {NoInfer<HTMLElementTagNameMap[Tag]>}
 */
function element(tag, part, properties) {
  const made = Object.assign(document.createElement(tag), properties);
  made.part.add(part);
  return made;
}

const emphasis = /(\*\*[^*]+\*\*|~~[^~]+~~|`[^`]+`|\*[^\s*][^*]*(?<!\s)\*)/;
/** @type {Record<string, "strong" | "del" | "code" | "em">} */
const tags = { "**": "strong", "~~": "del", "`": "code", "*": "em" };

/**
 * Nodes are built from text and never from HTML. A link stays as it was written, so that a reviewer sees where it leads.
 * @param {string} text
 * @returns {(string | HTMLElement)[]}
 */
function inline(text) {
  return text.split(emphasis).map((piece, i) => {
    if (i % 2 === 0) return piece;
    const mark = piece.slice(0, 2) in tags ? piece.slice(0, 2) : piece[0];
    return Object.assign(document.createElement(tags[mark]), { textContent: piece.slice(mark.length, -mark.length) });
  });
}

/**
 * Renders a plan's Markdown line by line, so that no word is left out.
 * @param {Plan} plan
 * @param {(step: Step) => HTMLElement} boxFor
 */
function render({ content, steps }, boxFor) {
  const stepAt = new Map(steps.map((step) => [step.line, step]));
  const blocks = document.createDocumentFragment();
  let fenced = false;
  let spaced = false;
  for (const [i, line] of content.split(/\r\n?|\n/).entries()) {
    const [step, heading, fence] = [stepAt.get(i + 1), /^#{1,6} +(.*)/.exec(line), /^\s*(?:(?:[-*+]|\d+[.)])\s+)?(?:```+|~~~+)([^`]*)$/.exec(line)];
    if (fence) fenced = !fenced;
    const text = fence?.[1] ?? line;
    if (text.trim() === "" && !step) {
      spaced = true;
      continue;
    }
    /** @type {HTMLElement} */
    let block = document.createElement(fenced || fence ? "pre" : heading ? "h3" : "p");
    if (step) {
      block = element("label", "step");
      block.part.add(step.status);
      block.append(boxFor(step), document.createElement("span"));
      block.lastElementChild?.append(...inline(text.replace(/^\s*(?:[-*+•]\s+|(\d+\S\s*))(?:\[[ xX]?\]\s+)?/, "$1")));
    } else if (fenced) {
      block.append(text);
    } else {
      block.append(...inline(heading?.[1] ?? text.replace(/^(\s*)[-*+] /, "$1• ")));
    }
    block.classList.toggle("spaced", spaced);
    blocks.append(block);
    spaced = false;
  }
  return blocks;
}

/** @param {Plan} plan */
function describe({ approved, metadata }) {
  if (approved) return `Approved by ${metadata.approvedBy}`;
  if (metadata.approval === "rejected") {
    return [`Rejected by ${metadata.rejectedBy}`, metadata.rejectionReason].filter(Boolean).join(": ");
  }
  return metadata.approval === "pending" ? "Waiting for approval" : "";
}

class DeputyPlan extends HTMLElement {
  static observedAttributes = ["src"];

  /** @type {Plan | null} The plan on show. A "change" event follows each update. */
  plan = null;

  /** @type {EventSource | undefined} */
  #source;
  #title = element("h2", "title");
  #content = element("div", "content");
  #status = element("p", "status", { role: "status" });
  #error = element("p", "error", { role: "alert" });
  #reason = element("input", "reason", { placeholder: "Reason (optional)", ariaLabel: "Reason" });
  #actions = element("form", "actions", { onsubmit: (event) => event.preventDefault() });

  constructor() {
    super();
    const root = this.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [styles];
    this.#actions.append(
      this.#reason,
      element("button", "approve", { type: "button", textContent: "Approve", onclick: () => this.#decide("approve") }),
      element("button", "reject", { type: "button", textContent: "Reject", onclick: () => this.#decide("reject") }),
    );
    root.append(this.#title, this.#content, this.#status, this.#actions, this.#error);
  }

  connectedCallback() {
    this.#watch();
  }

  attributeChangedCallback() {
    if (this.isConnected) this.#watch();
  }

  disconnectedCallback() {
    this.#source?.close();
  }

  #watch() {
    this.#source?.close();
    this.#show(null, "Loading…");
    if (!this.hasAttribute("src")) return;
    const source = (this.#source = new EventSource(`${this.getAttribute("src")}/watch`));
    source.onopen = () => (this.#error.textContent = "");
    source.onmessage = (event) => this.#show(JSON.parse(event.data), "");
    source.addEventListener("deleted", () => {
      source.close();
      this.#show(null, "This plan was deleted.");
    });
    source.onerror = () => {
      this.#error.textContent = "The plan cannot be reached. Trying again…";
      // The browser gives up after an error status, such as a proxy's during a restart.
      if (source.readyState === EventSource.CLOSED) {
        setTimeout(() => this.isConnected && this.#source === source && this.#watch(), 5000);
      }
    };
  }

  /**
   * @param {Plan | null} plan
   * @param {string} otherwise
   */
  #show(plan, otherwise) {
    this.plan = plan;
    this.#title.textContent = plan ? `${plan.title} (v${plan.version})` : "";
    const focused = this.shadowRoot?.activeElement?.id;
    this.#content.replaceChildren(plan ? render(plan, (step) => this.#boxFor(step)) : "");
    if (focused) this.shadowRoot?.getElementById(focused)?.focus();
    this.#status.textContent = plan ? describe(plan) : otherwise;
    this.#actions.hidden = plan?.metadata.approval !== "pending";
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Step} step Its box changes only when the stored plan does. */
  #boxFor({ id, status }) {
    const checked = status === "done" || status === "skipped";
    return element("input", "box", {
      id, type: "checkbox", checked, indeterminate: status === "doing", disabled: this.hasAttribute("readonly"),
      onclick: (event) => {
        event.preventDefault();
        this.#send("PATCH", `steps/${encodeURIComponent(id)}`, { status: checked ? "todo" : "done" });
      },
    });
  }

  /** @param {"approve" | "reject"} decision It names the version on show, so a newer one is never decided unseen. */
  async #decide(decision) {
    if (await this.#send("POST", decision, { version: this.plan?.version, reason: this.#reason.value })) this.#reason.value = "";
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {object} body
   */
  async #send(method, path, body) {
    try {
      const response = await fetch(`${this.getAttribute("src")}/${path}`, {
        method,
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(body),
      });
      this.#error.textContent = response.ok ? "" : (await response.json()).error.message;
      return response.ok;
    } catch {
      this.#error.textContent = "That could not be sent. Try again.";
      return false;
    }
  }
}

customElements.define("deputy-plan", DeputyPlan);
