/** The part of pino's interface that we use. */
export type Logger = Record<
  'trace' | 'debug' | 'info' | 'warn' | 'error',
  (fields: object, message: string) => void
>
