// Requests to the service. Addresses are relative, so the page also works under a proxy's prefix.

const TOKEN = "sketchwatch-token";
const PATIENCE_MS = 10_000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** A header holds bytes, so the token is kept as the bytes of its UTF-8. */
export function keepToken(token) {
  sessionStorage.setItem(TOKEN, String.fromCharCode(...new TextEncoder().encode(token.trim())));
}

export async function get(address) {
  const response = await fetch(address, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Refusal(0, "The service does not answer.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.error ?? `The service answered ${response.status}.`);
}

export const ask = async (endpoint, parameters = {}) =>
  (await get(`api/v1/${endpoint}?${new URLSearchParams(parameters)}`)).json();
