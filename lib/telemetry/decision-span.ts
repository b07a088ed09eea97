import { SpanStatusCode, trace, type Span } from '@opentelemetry/api'

export type SpanDecision =
  | 'admitted'
  | 'denied'
  | 'soft_over_quota'
  | 'shadow_denied'
  | 'unauthenticated'
  | 'error'
  | 'bypassed'
  | 'unconfirmed'

/** The span of one call, from the choice of its rule to its settlement. */
export class DecisionSpan {
  private constructor(private readonly span: Span) {}

  /** A child of the active span. Undefined when nothing records it, as without an SDK. */
  static start(rule: string, algorithm: string): DecisionSpan | undefined {
    const span = trace.getTracer('fastify-praxis-rate-limit').startSpan('token_rate_limit')
    if (!span.isRecording()) return undefined
    span.setAttributes({ 'token_rate_limit.rule': rule, 'token_rate_limit.algorithm': algorithm })
    return new DecisionSpan(span)
  }

  decided(decision: SpanDecision, estimate: number | undefined): void {
    this.span.setAttributes({
      'token_rate_limit.decision': decision,
      'token_rate_limit.estimated_cost': estimate
    })
    if (decision === 'error') this.span.setStatus({ code: SpanStatusCode.ERROR })
  }

  end(reportedCost?: number): void {
    this.span.setAttributes({ 'token_rate_limit.actual_cost': reportedCost })
    this.span.end()
  }
}
