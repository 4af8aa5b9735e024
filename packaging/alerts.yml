# Prometheus alert rules. Scrape /metrics on every member's --http port, in a job named baton.
groups:
  - name: baton
    rules:
      - alert: BatonNoActive
        expr: sum by (group) (baton_active) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has no active member. See baton status and baton history."
      - alert: BatonTwoActives
        # Scrapes are not simultaneous, so one sample of 2 around a handover means nothing.
        expr: sum by (group) (baton_active) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has several active members. Check that they all use the same store."
      - alert: BatonNoStandby
        expr: sum by (group) (baton_standby) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No member of {{ $labels.group }} could take over."
      - alert: BatonMemberDown
        expr: up{job="baton"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The member at {{ $labels.instance }} does not answer."
      - alert: BatonUnhealthy
        expr: baton_healthy == 0 and baton_cordoned == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.id }} of {{ $labels.group }} is unhealthy. Its log says why."
      - alert: BatonStoreUnreachable
        expr: baton_store_reachable == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.id }} of {{ $labels.group }} cannot use the store. Run baton doctor there."
      - alert: BatonSlowRenewals
        expr: baton_renewal_seconds > baton_lease_seconds / 8 and baton_active == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Renewals of {{ $labels.group }} are slow enough to put its term at risk."
      - alert: BatonFlapping
        expr: sum by (group) (increase(baton_terms_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "The role of {{ $labels.group }} keeps moving. See baton history."
      - alert: BatonHookFailed
        expr: increase(baton_hook_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A hook failed on {{ $labels.id }} of {{ $labels.group }}."
      - alert: BatonLeftPaused
        expr: max by (group) (baton_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Failover of {{ $labels.group }} is still paused. Run baton resume."
