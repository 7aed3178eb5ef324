// Talks to the server, asking for a key when it wants one. Addresses are relative, so any proxy path works.

import { find } from "./dom.js";

export class Failure extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  // Whether the same request may well succeed later.
  get passing() {
    return !this.status || this.status === 429 || this.status >= 500;
  }
}

export function parameters(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().filter(Boolean).map((one) => [name, one]));
  return String(new URLSearchParams(pairs));
}

// As one segment, so that an id with ".." or "//" in it stays what it is.
export const pictureAddress = (route, id) => `${route}/${encodeURIComponent(id)}`;

export class Client {
  #asking = null;

  // The key is kept under this name for as long as the tab lasts. An answer is waited for so many `seconds`.
  constructor(name, seconds) {
    Object.assign(this, { name, seconds });
  }

  get key() {
    return sessionStorage.getItem(this.name) ?? "";
  }

  get(route, values = {}, signal) {
    return this.request(`${route}?${parameters(values)}`, { signal });
  }

  post(route, value, options = {}) {
    return this.request(route, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value), ...options });
  }

  // Resolves to the answer's JSON, or to a blob for a picture. An abandoned request never resolves to anything.
  async request(address, { signal, ...options } = {}) {
    for (;;) {
      const key = this.key;
      const bytes = String.fromCharCode(...new TextEncoder().encode(key));
      const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${bytes}` }) };
      const limits = [signal, AbortSignal.timeout(1000 * this.seconds * (options.body ? 3 : 1))].filter(Boolean);
      const answer = await read(address, { ...options, headers, signal: AbortSignal.any(limits) }).catch(() => null);
      signal?.throwIfAborted();
      if (!answer) throw new Failure("The server cannot be reached.");
      if (answer.status < 300) return answer.body;
      if (answer.status !== 401) throw new Failure(answer.body?.detail ?? `The server answered ${answer.status}.`, answer.status);
      if (key === this.key) await (this.#asking ??= this.#askForKey());
    }
  }

  #askForKey() {
    const dialog = find("#key");
    const input = dialog.querySelector("input");
    dialog.querySelector("[role=alert]").textContent = this.key ? "That key was not accepted." : "";
    input.value = "";
    dialog.showModal();
    return new Promise((resolve) => {
      dialog.onclose = () => {
        sessionStorage.setItem(this.name, input.value.trim());
        this.#asking = null;
        resolve();
      };
    });
  }
}

async function read(address, options) {
  const response = await fetch(address, options);
  const isJson = response.headers.get("content-type")?.includes("json");
  return { status: response.status, body: await (isJson ? response.json() : response.blob()) };
}

// One piece of work at a time: starting another abandons the one before, so a late answer never overwrites a newer.
export class Latest {
  #running = null;

  get busy() {
    return Boolean(this.#running);
  }

  stop() {
    this.#running?.abort();
    this.#running = null;
  }

  // `failed` gets the server's refusals and absences. A fault in the page itself is thrown on.
  async run(work, failed = () => {}) {
    this.stop();
    const own = (this.#running = new AbortController());
    let failure;
    try {
      await work(own.signal);
    } catch (error) {
      failure = error;
    }
    if (own.signal.aborted) return false;
    this.#running = null;
    if (failure && !(failure instanceof Failure)) throw failure;
    if (failure) failed(failure);
    return true;
  }
}

export function pause(milliseconds, signal) {
  return new Promise((resolve, reject) => setTimeout(() => (signal.aborted ? reject(signal.reason) : resolve()), milliseconds));
}
