const TOKEN_ITEM = `praxis-admin-token ${location.pathname}`
const TIMEOUT_MS = 10_000

export const token = {
  get: () => sessionStorage.getItem(TOKEN_ITEM),
  set: (value) => sessionStorage.setItem(TOKEN_ITEM, value),
  forget: () => sessionStorage.removeItem(TOKEN_ITEM)
}

/** Gets a path, or posts a body to it. A refusal rejects with the server's message, `status` and `code`. */
export async function ask(path, body) {
  const headers = {
    ...(token.get() && { authorization: `Bearer ${token.get()}` }),
    ...(body && { 'content-type': 'application/json' })
  }
  const response = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET',
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS)
  }).catch((cause) => {
    throw new Error('The gateway does not answer.', { cause })
  })
  const answer = await response.json().catch(() => undefined)
  if (response.ok && answer) return answer
  const message = answer?.message ?? `The gateway gave an unexpected answer, with status ${response.status}.`
  throw Object.assign(new Error(message), { status: response.status, code: answer?.code })
}
