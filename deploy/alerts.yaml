# Prometheus alert rules for Deputy. Name this file under rule_files.
groups:
  - name: deputy
    rules:
      - alert: DeputyRunsFailing
        expr: sum(rate(deputy_runs_total{outcome="failed"}[10m])) / sum(rate(deputy_runs_total[10m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of runs fail."
          description: Open /runs?outcome=failed in the dashboard for the causes.

      - alert: DeputyModelFailing
        expr: sum by (model) (rate(deputy_model_calls_total{outcome="error"}[10m])) / sum by (model) (rate(deputy_model_calls_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.model }} fail."
          description: Check the provider's status, the key and the quota, or configure a fallback.

      - alert: DeputySlowFirstWord
        expr: histogram_quantile(0.95, sum by (le) (rate(deputy_time_to_first_word_seconds_bucket{agent="root"}[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One user in twenty waits over {{ $value | humanizeDuration }} for the first word."
          description: The waterfall of a slow run shows which call takes the time.

      - alert: DeputyStoreDown
        expr: deputy_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its store."
          description: Stateless chat goes on, but plans are not saved and tools that write are refused. Check NATS.

      - alert: DeputyStoreFull
        expr: deputy_degraded{part="store"} == 1 and ignoring (part) deputy_store_up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can read its store, but not write to it."
          description: New messages and plans are refused. Free some disk, erase data, or set retention.

      - alert: DeputyChatwootFailing
        expr: deputy_degraded{part="chatwoot"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot send replies to Chatwoot."
          description: Customers get no answer. The dashboard's /conversations gives the cause, which is often a wrong access token.

      - alert: DeputyMCPServerFailing
        expr: deputy_degraded{part="mcp"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is without the tools of an MCP server."
          description: Chat goes on without them. The log names the server, and says whether it is down or its tools are withheld.

      - alert: DeputyStepOutcomeUnknown
        expr: max(deputy_executions_waiting{reason="resolution"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Executions that wait on an action which may or may not have happened: {{ $value }}."
          description: Check the other system, then resolve the step under /executions?status=waiting.

      - alert: DeputyApprovalsWaiting
        expr: max(deputy_approvals_waiting) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "The queue of approvals has not been empty for four hours, and holds {{ $value }}."
          description: The dashboard's overview lists them.

      - alert: DeputyContextsLeftOut
        expr: sum by (agent, outcome) (rate(deputy_contexts_dropped_total{outcome=~"dropped|failed"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Contexts of the agent {{ $labels.agent }} keep being left out: {{ $labels.outcome }}."
          description: The context inspector of a run shows which. Raise the budget, or mark the context as required.

      - alert: DeputyEventsDropped
        expr: rate(deputy_events_dropped_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops the events for its {{ $labels.observer }}."
          description: Runs are unharmed, but what is reported of them has gaps. Check NATS and the load.
