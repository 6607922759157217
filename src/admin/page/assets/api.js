// The admin port, with this tab's token.

const KEY = "ringkeeper-token";

export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const keepToken = (token) => sessionStorage.setItem(KEY, token);
export const forgetToken = () => sessionStorage.removeItem(KEY);

/** Resolves to the answer's JSON. A refusal is thrown, in the node's words and with its status. */
export async function call(method, path, parameters = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, {
    method,
    headers: { Authorization: `Bearer ${sessionStorage.getItem(KEY)}` },
    signal: AbortSignal.timeout(method === "GET" ? 10_000 : 60_000),
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(error), { status: response.status });
}
