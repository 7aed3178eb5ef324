// The results of one search, as far as they are loaded. All of a list is from one version of the index.

import { photos, searchKey } from "./address.js";
import { Failure, parameters } from "./api.js";
import { server, user } from "./shop.js";

export const PAGE = 48;
const MOST = 1000; // hits in one answer

async function ask(state, about, offset, k, signal) {
  const { q, like, where, sort, literal, collapse } = state;
  const counts = offset ? [] : about.fields.filter(({ kind }) => kind === "choice").map(({ name }) => name).slice(0, 100);
  const photo = photos.get(state.photo);
  if (state.photo && !photo) throw new Failure("The picture of this search is not kept; choose it again.", 400);
  if (photo?.size > about.upload_bytes) throw new Failure(`The picture is larger than ${about.upload_bytes >> 20} MB.`, 413);
  const posting = photo && { method: "POST", body: photo, headers: { "Content-Type": "application/octet-stream" } };
  const address = `search?${parameters({ q, like, where, sort, literal, collapse, k, offset, counts, user })}`;
  const answer = await server.request(address, { signal, ...posting });
  return { ...answer, hits: answer.hits.map((hit) => ({ ...hit, search: answer.search_id })) };
}

function joined(list, answer) {
  const listed = new Set(list.hits.map(({ item }) => item));
  const hits = [...list.hits, ...answer.hits.filter(({ item }) => !listed.has(item))];
  return { ...list, hits, offset: list.offset + answer.hits.length, more: answer.more && answer.hits.length > 0 };
}

export async function fetchResults(state, about, count, signal) {
  const first = await ask(state, about, 0, Math.min(Math.max(count, PAGE), MOST), signal);
  let list = { ...first, state, key: searchKey(state), offset: first.hits.length };
  while (list.more && list.offset < count) {
    list = joined(list, await ask(state, about, list.offset, Math.min(count - list.offset, MOST), signal));
  }
  return list;
}

// If the index has changed since the last page, the next would not fit on, so the whole list is fetched again.
export async function withNextPage(list, about, signal) {
  const answer = await ask(list.state, about, list.offset, PAGE, signal);
  return answer.version === list.version ? joined(list, answer) : fetchResults(list.state, about, list.offset + PAGE, signal);
}

// Whether a visitor who has seen `before` would find other items in its place.
export const differs = (before, after) => before.hits.some(({ item }, place) => after.hits[place]?.item !== item);
