import Anthropic from '@anthropic-ai/sdk'
import { GoogleGenAI } from '@google/genai'
import OpenAI from 'openai'

const messages = [{ role: 'user', content: 'Why are there tides?' }]

async function collect(stream) {
  const events = []
  for await (const event of await stream) events.push(event)
  return events
}

/** Each API's call through its official SDK, by the end of its path. With `stream`, it reads every event. */
export function sdkCalls(url) {
  const options = { apiKey: 'test-key', maxRetries: 0 }
  const openai = new OpenAI({ ...options, baseURL: `${url}/v1` })
  const anthropic = new Anthropic({ ...options, baseURL: url })
  const google = new GoogleGenAI({ apiKey: 'test-key', vertexai: false, httpOptions: { baseUrl: url } })
  const model = 'test-model'
  const either = (create, body) => (stream) => (stream ? collect(create({ ...body, stream })) : create(body))
  const contents = { model, contents: messages[0].content }
  return {
    chat: either((body) => openai.chat.completions.create(body), { model, messages }),
    completions: either((body) => openai.completions.create(body), { model, prompt: 'Tides' }),
    responses: either((body) => openai.responses.create(body), { model, input: 'Tides' }),
    embeddings: () => openai.embeddings.create({ model, input: 'Tides', encoding_format: 'float' }),
    images: () => openai.images.generate({ model, prompt: 'Tides' }),
    transcriptions: either((body) => openai.audio.transcriptions.create(body), {
      model,
      file: new File(['sound'], 'tides.wav')
    }),
    messages: either((body) => anthropic.messages.create(body), { model, messages, max_tokens: 100 }),
    gemini: (stream) =>
      stream
        ? collect(google.models.generateContentStream(contents))
        : google.models.generateContent(contents)
  }
}
