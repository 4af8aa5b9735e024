# promtool test rules packaging/testdata/alerts_test.yml
rule_files: [../alerts.yml]
evaluation_interval: 15s
tests:
  - name: every member of one group is down
    interval: 15s
    input_series:
      - {series: 'baton_active{group="billing", id="a"}', values: 1x3 stale}
      - {series: 'baton_active{group="billing", id="b"}', values: 0x3 stale}
      - {series: 'baton_active{group="sync", id="a"}', values: 1x960}
    alert_rule_test:
      - {alertname: BatonNoActive, eval_time: 45s, exp_alerts: []}
      - alertname: BatonNoActive
        eval_time: 90s
        exp_alerts: &billing
          - exp_labels: {group: billing, severity: critical}
            exp_annotations: {summary: billing has no active member. See baton status and baton history.}
      - {alertname: BatonNoActive, eval_time: 4h, exp_alerts: *billing}

  - name: the standby goes down while the alert is pending, and comes back active
    interval: 15s
    input_series:
      - {series: 'baton_active{group="billing", id="a"}', values: 1x3 stale}
      - {series: 'baton_active{group="billing", id="b"}', values: 0x4 stale _x6 1x3}
    alert_rule_test:
      - {alertname: BatonNoActive, eval_time: 90s, exp_alerts: *billing}
      - {alertname: BatonNoActive, eval_time: 3m, exp_alerts: []}

  - name: every member is up and none is active
    interval: 15s
    input_series:
      - {series: 'baton_active{group="billing", id="a"}', values: 0x8}
      - {series: 'baton_active{group="billing", id="b"}', values: 0x8}
    alert_rule_test:
      - {alertname: BatonNoActive, eval_time: 1m, exp_alerts: *billing}

  - name: a failover raises nothing
    interval: 15s
    input_series:
      - {series: 'baton_active{group="billing", id="a"}', values: 1x3 stale}
      - {series: 'baton_active{group="billing", id="b"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: BatonNoActive, eval_time: 1m, exp_alerts: []}
      - {alertname: BatonNoActive, eval_time: 5m, exp_alerts: []}

  - name: a job stays disabled through a failover
    interval: 1m
    input_series:
      - {series: 'baton_cron_disabled{group="nightly", id="a", cron_job="bill"}', values: 1x700 0x800}
      - {series: 'baton_cron_disabled{group="nightly", id="b", cron_job="bill"}', values: 0x702 1x798}
    alert_rule_test:
      - {alertname: BatonCronLeftDisabled, eval_time: 23h, exp_alerts: []}
      - alertname: BatonCronLeftDisabled
        eval_time: 24h10m
        exp_alerts:
          - exp_labels: {group: nightly, cron_job: bill, severity: warning}
            exp_annotations: {summary: "bill in nightly is still disabled. baton cron list says why, and baton cron enable ends it."}
