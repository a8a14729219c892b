// Requests to the server. URLs are relative, so each carries the token.

export class Offline extends Error {}

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  if (!response || response.status === 403) throw new Offline("ctx label is not answering, so that was not taken.");
  const body = await response.json().catch(() => ({ error: "ctx label failed at that. Its terminal says why." }));
  if (body.error) throw new Error(body.error);
  return body;
}

export const get = (name, query = {}) => request(`${name}?${new URLSearchParams(query)}`);
export const post = (name, fields = {}) => request(name, { method: "POST", body: JSON.stringify(fields) });
export const pictureUrl = (photo, size) => `photo/${photo.id}/${size}`;
