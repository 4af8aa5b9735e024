# Prometheus alert rules. Scrape /metrics on every member's --http port, in a job named baton.
groups:
  - name: baton
    rules:
      - alert: BatonNoActive
        # Members that are down have no samples, so a group counts for a day after its last one.
        expr: group by (group) (last_over_time(baton_active[1d])) unless on (group) baton_active == 1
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
      - alert: BatonCronFailed
        expr: sum by (group, cron_job) (increase(baton_cron_runs_total{outcome=~"failed|timed-out|interrupted"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.cron_job }} in {{ $labels.group }} did not succeed. See baton cron list and baton cron logs --failed."
      - alert: BatonCronMissed
        expr: sum by (group, cron_job) (increase(baton_cron_missed_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cron_job }} in {{ $labels.group }} has missed a time. See baton cron history."
      - alert: BatonCronLeftDisabled
        # Only the active member reports it, so a failover must not restart the wait.
        expr: max by (group, cron_job) (max_over_time(baton_cron_disabled[5m])) == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cron_job }} in {{ $labels.group }} is still disabled. baton cron list says why, and baton cron enable ends it."
      - alert: BatonCronMarkAhead
        expr: baton_cron_mark_ahead_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cron_job }} in {{ $labels.group }} waits because a clock was ahead. Correct it, and run baton cron reset."
      - alert: BatonCronJobsDiffer
        expr: max by (group) (baton_cron_differing_members) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The members of {{ $labels.group }} have different jobs. See baton status."
