// A list on the server, fetched a page at a time as it comes into view.

import { get } from "./api.js";
import { state } from "./store.js";

const KEPT = 40; // pages

export class Pages {
  total = null;
  error = null;
  #pages = new Map();
  #fetching = false;

  /** `query` names the list, and `changed` is called when more is known of it. */
  constructor(query, changed) {
    Object.assign(this, { query, changed });
  }

  at(index) {
    return this.#pages.get(Math.floor(index / state.pageSize))?.photos[index % state.pageSize];
  }

  /** Fetches one page of this span that is missing, or older than `version`. The old one shows meanwhile. */
  async need(first, last, version) {
    let number = Math.floor(first / state.pageSize);
    while (this.#pages.get(number)?.version === version) number++;
    if (this.#fetching || number * state.pageSize > last) return;
    this.#fetching = true;
    const kept = this.#pages.get(number)?.photos ?? [];
    const reply = await get("photos", { ...this.query, start: number * state.pageSize }).catch((error) => ({ error }));
    [this.total, this.error, this.#fetching] = [reply.total ?? this.total, reply.error, false];
    this.#pages.delete(number);
    this.#pages.set(number, { photos: reply.photos ?? kept, version });
    if (this.#pages.size > KEPT) this.#pages.delete(this.#pages.keys().next().value);
    this.changed();
  }
}
