// @ts-check
// <deputy-plan src="/plans/ID"> shows a plan live, with Approve and Reject while it is pending.
// It reads SRC/watch and posts to SRC/approve and SRC/reject. Point src at your own backend, which holds the key.

/**
 * @typedef {object} Plan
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
  [part=content] { white-space: pre-wrap; overflow-wrap: anywhere; margin: .75rem 0; }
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
    this.#content.textContent = plan?.content ?? "";
    this.#status.textContent = plan ? describe(plan) : otherwise;
    this.#actions.hidden = plan?.metadata.approval !== "pending";
    this.dispatchEvent(new Event("change"));
  }

  /** @param {"approve" | "reject"} decision It names the version on show, so a newer one is never decided unseen. */
  async #decide(decision) {
    try {
      const response = await fetch(`${this.getAttribute("src")}/${decision}`, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ version: this.plan?.version, reason: this.#reason.value }),
      });
      this.#error.textContent = response.ok ? "" : (await response.json()).error.message;
      if (response.ok) this.#reason.value = "";
    } catch {
      this.#error.textContent = "The decision could not be sent. Try again.";
    }
  }
}

customElements.define("deputy-plan", DeputyPlan);
