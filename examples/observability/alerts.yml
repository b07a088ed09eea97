groups:
  - name: token-rate-limit
    rules:
      - alert: RateLimitStoreFailing
        expr: sum by (rule, error) (rate(praxis_trl_backend_errors_total[5m])) > 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: 'Rule {{ $labels.rule }} gives 503s or loses settlements ({{ $labels.error }}).'
      - alert: BudgetsNotEnforced
        expr: sum by (rule) (rate(praxis_trl_fail_open_admissions_total[5m])) > 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: 'Rule {{ $labels.rule }} admits calls unchecked while its store is down.'
      - alert: UsageNotReported
        expr: >
          sum by (rule) (rate(praxis_trl_usage_missing_total{reason="not_reported"}[15m]))
          / sum by (rule) (rate(praxis_trl_reservations_total[15m])) > 0.05
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: 'Over 5% of calls under rule {{ $labels.rule }} finish without usage, so their cost is a guess.'
      - alert: ManyCallsDenied
        expr: >
          sum by (rule) (rate(praxis_trl_requests_total{result="denied"}[10m]))
          / sum by (rule) (rate(praxis_trl_requests_total[10m])) > 0.2
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: 'Rule {{ $labels.rule }} denies over 20% of its calls.'
      - alert: EstimatesTooLow
        expr: >
          sum by (rule) (rate(praxis_trl_tokens_overage_total[30m]))
          / sum by (rule) (rate(praxis_trl_tokens_reconciled_total[30m])) > 0.25
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: 'A quarter of the usage under rule {{ $labels.rule }} was not reserved, so its budgets can overshoot.'
      - alert: ReservationsOrphaned
        expr: sum by (rule) (increase(praxis_trl_reservations_total{result="orphaned"}[15m])) > 10
        labels: { severity: ticket }
        annotations:
          summary: 'Calls under rule {{ $labels.rule }} stay charged at their estimate: replicas die or answers never come.'
