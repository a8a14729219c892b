// The server's state. The page shows nothing else, so an answer looks taken only once it is on disk.

import { Offline, get, post } from "./api.js";
import { notify } from "./notice.js";

const PULSE_MS = 1000;
const listeners = [];
let queue = Promise.resolve();

export const state = { version: -1, offline: false, closed: false };
/** The ids of photos whose answers are on their way. */
export const pending = new Set();

export const subscribe = (listener) => listeners.push(listener);

/** Takes any changes, and redraws. */
export function publish(changes = {}) {
  if (changes.version < state.version) return;
  Object.assign(state, changes);
  if (state.labels) for (const listener of listeners) listener();
  document.body.classList.toggle("offline", state.offline && !state.closed);
}

/** Actions reach the server one at a time, in order. It gives the new state, or rejects. */
export function request(name, fields) {
  const sent = queue.then(() => post(name, fields));
  queue = sent.catch((error) => publish({ offline: error instanceof Offline }));
  return sent.then((reply) => (publish({ ...reply, offline: false }), reply));
}

/** As `request`, but a failure is told to the user, and gives null. */
export const act = (name, fields) => request(name, fields).catch((error) => (notify(error.message), null));

export async function answer(photos, label, confirmed = false) {
  for (const { id } of photos) pending.add(id);
  publish();
  const reply = await act("answer", { labels: Object.fromEntries(photos.map(({ id }) => [id, label])), confirmed });
  for (const { id } of photos) pending.delete(id);
  publish();
  return reply;
}

export async function quit() {
  await request("finish");
  state.closed = true;
}

/** Follows the encoding, and what other tabs do. */
export async function watch() {
  let waiting = false;
  try {
    const pulse = await get("pulse");
    publish({ ...(pulse.version > state.version ? await get("state") : pulse), offline: false });
    waiting = !state.progress.finished && !state.questions.length;
  } catch (error) {
    if (!(error instanceof Offline)) notify(error.message);
    publish({ offline: error instanceof Offline });
  }
  if (!state.closed) setTimeout(watch, waiting ? PULSE_MS / 10 : PULSE_MS);
}
