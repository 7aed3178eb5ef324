// Talks to the server, asking for the key when it wants one. Addresses are relative, so any proxy path works.

import { find } from "./dom.js";

let key = sessionStorage.getItem("clicksight-key");
let asking = null;

// Lets training give each visitor one vote. It is random, lasts as long as the tab, and is stored hashed.
export const user = sessionStorage.getItem("clicksight-user") ?? crypto.getRandomValues(new Uint32Array(3)).join("-");
sessionStorage.setItem("clicksight-user", user);

function askForKey() {
  const dialog = find("#key");
  const input = dialog.querySelector("input");
  dialog.querySelector("[role=alert]").textContent = key ? "That key was not accepted." : "";
  input.value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      key = input.value.trim();
      sessionStorage.setItem("clicksight-key", key);
      asking = null;
      resolve();
    };
  });
}

export async function request(address, options = {}) {
  for (;;) {
    const bytes = String.fromCharCode(...new TextEncoder().encode(key ?? ""));
    const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${bytes}` }) };
    const response = await fetch(address, { ...options, headers }).catch((error) => {
      throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const refusal = await response.json().catch(() => ({}));
      throw new Error(refusal.detail ?? `The server answered ${response.status}.`);
    }
    await (asking ??= askForKey());
  }
}

export function recordClick(hit) {
  if (!hit.search) return;
  const body = JSON.stringify({ search_id: hit.search, id: hit.id });
  hit.search = null;
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body, keepalive: true };
  request("clicks", options).catch(() => {}); // a lost click is no reason to trouble the visitor
}

export function showBlob(image, blob) {
  const address = URL.createObjectURL(blob);
  for (const done of ["load", "error"]) image.addEventListener(done, () => URL.revokeObjectURL(address), { once: true });
  image.src = address;
}

// An <img> cannot send a key, so with one the picture is fetched.
export async function showPicture(image, route, id) {
  const address = `${route}/${id.split("/").map(encodeURIComponent).join("/")}`;
  image.dataset.wanted = address;
  if (!key) return void (image.src = address);
  const blob = await request(address).then((response) => response.blob(), () => null);
  if (blob && image.dataset.wanted === address) showBlob(image, blob);
}
