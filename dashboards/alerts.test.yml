# `promtool test rules dashboards/alerts.test.yml`
#
# Each case has one series that should raise the alert, beside others that come close and should not.
# The clock starts at 0, so a last activity of `0+60x30` is always "now".
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: near compaction, until it happens; not when far off, left or backfilled
    input_series:
      - {series: 'dsh_context_pressure_ratio{session="near", project="shop"}', values: 0.5x4 0.93x5 0.2x5}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="near", project="shop"}', values: 0+60x20}
      - {series: 'dsh_context_pressure_ratio{session="far", project="shop"}', values: 0.85x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="far", project="shop"}', values: 0+60x20}
      - {series: 'dsh_context_pressure_ratio{session="left", project="shop"}', values: 0.99x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="left", project="shop"}', values: 0x20}
      - {series: 'dsh_context_pressure_ratio{session="past", project="shop", origin="backfill"}', values: 0.99x20}
      - series: 'dsh_session_last_activity_timestamp_seconds{session="past", project="shop", origin="backfill"}'
        values: 0+60x20
    alert_rule_test:
      - alertname: DshContextNearCompaction
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: info, session: near, project: shop}
            exp_annotations:
              summary: A session is about to be compacted.
              description: Session near in shop is at 93% of its compaction threshold.
              dashboard: /d/dsh-session?var-session=near
              runbook: runbook.md#dshcontextnearcompaction
      - {alertname: DshContextNearCompaction, eval_time: 12m, exp_alerts: []}

  - name: a full window pages for a working agent; not for one that waits, was killed or has room
    input_series:
      - {series: 'dsh_context_projected_tokens{session="full", project="shop"}', values: 970x20}
      - {series: 'dsh_context_window_tokens{session="full", project="shop"}', values: 1000x20}
      - {series: 'dsh_session_turn_open{session="full", project="shop"}', values: 1x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="full", project="shop"}', values: 0+60x20}
      - {series: 'dsh_context_projected_tokens{session="waiting", project="shop"}', values: 970x20}
      - {series: 'dsh_context_window_tokens{session="waiting", project="shop"}', values: 1000x20}
      - {series: 'dsh_session_turn_open{session="waiting", project="shop"}', values: 0x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="waiting", project="shop"}', values: 0+60x20}
      - {series: 'dsh_context_projected_tokens{session="killed", project="shop"}', values: 970x20}
      - {series: 'dsh_context_window_tokens{session="killed", project="shop"}', values: 1000x20}
      - {series: 'dsh_session_turn_open{session="killed", project="shop"}', values: 1x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="killed", project="shop"}', values: 0x20}
      - {series: 'dsh_context_projected_tokens{session="roomy", project="shop"}', values: 900x20}
      - {series: 'dsh_context_window_tokens{session="roomy", project="shop"}', values: 1000x20}
      - {series: 'dsh_session_turn_open{session="roomy", project="shop"}', values: 1x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="roomy", project="shop"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: DshContextWindowNearlyFull, eval_time: 4m, exp_alerts: []}
      - {alertname: DshContextWindowNearlyFull, eval_time: 5m, exp_alerts: []}
      - alertname: DshContextWindowNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, session: full, project: shop}
            exp_annotations:
              summary: A working agent is running out of context window.
              description: Session full in shop fills 97% of its window and is still at work.
              dashboard: /d/dsh-session?var-session=full
              runbook: runbook.md#dshcontextwindownearlyfull

  - name: steps above the threshold; not a session that rests there or is compacted
    input_series:
      - {series: 'dsh_context_pressure_ratio{session="stuck", project="shop"}', values: 1.2x20}
      - {series: 'dsh_session_steps{session="stuck", project="shop"}', values: 0+3x20}
      - {series: 'dsh_context_pressure_ratio{session="left", project="shop"}', values: 1.2x20}
      - {series: 'dsh_session_steps{session="left", project="shop"}', values: 1 2x19}
      - {series: 'dsh_context_pressure_ratio{session="cut", project="shop"}', values: 1.02x2 0.3x17}
      - {series: 'dsh_session_steps{session="cut", project="shop"}', values: 0+3x20}
    alert_rule_test:
      - {alertname: DshContextNotCompacting, eval_time: 5m, exp_alerts: []}
      - alertname: DshContextNotCompacting
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, session: stuck, project: shop}
            exp_annotations:
              summary: A session works on above its compaction threshold.
              description: Session stuck in shop is at 120% of its compaction threshold, and has been above it for 10 minutes.
              dashboard: /d/dsh-session?var-session=stuck
              runbook: runbook.md#dshcontextnotcompacting

  - name: one overflow; not other errors, nor a backfill
    input_series:
      - series: 'dsh_model_failed_attempts_total{project="shop", model="flash", code="CONTEXT_WINDOW_EXCEEDED"}'
        values: 0x19 1x30
      - {series: 'dsh_model_failed_attempts_total{project="blog", model="flash", code="RATE_LIMIT"}', values: 0+1x50}
      - series: 'dsh_model_failed_attempts_total{project="past", model="flash", code="CONTEXT_WINDOW_EXCEEDED", origin="backfill"}'
        values: 0+1x50
    alert_rule_test:
      - {alertname: DshContextOverflow, eval_time: 19m, exp_alerts: []}
      - alertname: DshContextOverflow
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, project: shop, model: flash}
            exp_annotations:
              summary: The provider refused a prompt as too long.
              description: flash refused about 1 of the prompts of shop in 15 minutes.
              dashboard: /d/dsh-fleet?var-project=shop
              runbook: runbook.md#dshcontextoverflow
      - {alertname: DshContextOverflow, eval_time: 40m, exp_alerts: []}

  - name: two failed compactions; not one, nor many that complete
    input_series:
      - series: 'dsh_context_compactions_total{project="shop", model="flash", outcome="failed"}'
        values: 0x30 1x4 2x10
      - {series: 'dsh_context_compactions_total{project="blog", model="flash", outcome="completed"}', values: 0+1x50}
    alert_rule_test:
      - {alertname: DshCompactionFailing, eval_time: 33m, exp_alerts: []}
      - alertname: DshCompactionFailing
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, project: shop, model: flash}
            exp_annotations:
              summary: Compactions fail repeatedly.
              description: About 2 compactions on flash failed in shop in 30 minutes.
              dashboard: /d/dsh-fleet?var-project=shop
              runbook: runbook.md#dshcompactionfailing

  - name: three compactions in half an hour; not over a long life, nor once the user has left
    input_series:
      - {series: 'dsh_session_compactions{session="thrash", project="shop"}', values: 4x4 5x4 6x4 7x10}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="thrash", project="shop"}', values: 0+60x25}
      - {series: 'dsh_session_compactions{session="long", project="shop"}', values: 20x10 21x14}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="long", project="shop"}', values: 0+60x25}
      - {series: 'dsh_session_compactions{session="left", project="shop"}', values: 0x4 1x4 2x4 3x10}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="left", project="shop"}', values: 0+60x15 900x9}
    alert_rule_test:
      - {alertname: DshCompactionThrashing, eval_time: 14m, exp_alerts: []}
      - alertname: DshCompactionThrashing
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, session: thrash, project: shop}
            exp_annotations:
              summary: A session is compacted again and again.
              description: Session thrash in shop was compacted 3 times in 30 minutes.
              dashboard: /d/dsh-session?var-session=thrash
              runbook: runbook.md#dshcompactionthrashing

  - name: prompt and schemas crowd the window; not results, nor in a session that was left
    input_series:
      - {series: 'dsh_context_tokens{session="a", project="shop", category="system"}', values: 100x20}
      - {series: 'dsh_context_tokens{session="a", project="shop", category="tool_schemas"}', values: 200x20}
      - {series: 'dsh_context_window_tokens{session="a", project="shop"}', values: 1000x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="a", project="shop"}', values: 0+60x20}
      - {series: 'dsh_context_tokens{session="b", project="blog", category="system"}', values: 100x20}
      - {series: 'dsh_context_tokens{session="b", project="blog", category="tool_results"}', values: 200x20}
      - {series: 'dsh_context_window_tokens{session="b", project="blog"}', values: 1000x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="b", project="blog"}', values: 0+60x20}
      - {series: 'dsh_context_tokens{session="c", project="wiki", category="system"}', values: 100x20}
      - {series: 'dsh_context_tokens{session="c", project="wiki", category="tool_schemas"}', values: 200x20}
      - {series: 'dsh_context_window_tokens{session="c", project="wiki"}', values: 1000x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{session="c", project="wiki"}', values: 0x20}
    alert_rule_test:
      - {alertname: DshPromptCrowdsWindow, eval_time: 5m, exp_alerts: []}
      - alertname: DshPromptCrowdsWindow
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, project: shop}
            exp_annotations:
              summary: The system prompt and tool schemas take much of the window.
              description: In shop they take 30% of the window before any work is done.
              dashboard: /d/dsh-savings?var-project=shop
              runbook: runbook.md#dshpromptcrowdswindow

  - name: the cache collapses; not where it never worked, nor on a few requests
    interval: 5m
    input_series:
      - series: 'dsh_usage_tokens_total{project="shop", model="flash", type="cache_read"}'
        values: 0+900000x47 42500000+200000x12
      - series: 'dsh_usage_tokens_total{project="shop", model="flash", type="input"}'
        values: 0+100000x47 5500000+800000x12
      - {series: 'dsh_requests_total{project="shop", model="flash"}', values: 0+50x60}
      - {series: 'dsh_usage_tokens_total{project="uncached", model="flash", type="cache_read"}', values: 0x60}
      - {series: 'dsh_usage_tokens_total{project="uncached", model="flash", type="input"}', values: 0+1000000x60}
      - {series: 'dsh_requests_total{project="uncached", model="flash"}', values: 0+50x60}
      - series: 'dsh_usage_tokens_total{project="few", model="flash", type="cache_read"}'
        values: 0+900000x47 42500000+200000x12
      - series: 'dsh_usage_tokens_total{project="few", model="flash", type="input"}'
        values: 0+100000x47 5500000+800000x12
      - {series: 'dsh_requests_total{project="few", model="flash"}', values: 0+1x60}
      - {series: 'dsh_usage_tokens_total{project="fine", model="flash", type="cache_read"}', values: 0+900000x60}
      - {series: 'dsh_usage_tokens_total{project="fine", model="flash", type="input"}', values: 0+100000x60}
      - {series: 'dsh_requests_total{project="fine", model="flash"}', values: 0+50x60}
    alert_rule_test:
      - {alertname: DshCacheHitShareCollapsed, eval_time: 230m, exp_alerts: []}
      - alertname: DshCacheHitShareCollapsed
        eval_time: 290m
        exp_alerts:
          - exp_labels: {severity: warning, project: shop, model: flash}
            exp_annotations:
              summary: Prompts have stopped coming from the cache.
              description: shop reads 20% of its prompts on flash from the cache. Over the three days before, it was above 70%.
              dashboard: /d/dsh-savings?var-project=shop
              runbook: runbook.md#dshcachehitsharecollapsed

  - name: spend jumps
    interval: 10m
    input_series:
      - {series: 'dsh_cost_usd_total', values: 0+1x155 165+10x11}
    alert_rule_test:
      - {alertname: DshSpendJumped, eval_time: 25h, exp_alerts: []}
      - alertname: DshSpendJumped
        eval_time: 1660m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Spend is far above anything in the past week.
              description: The last hour cost $60.00, more than twice the busiest hour of the week before.
              dashboard: /d/dsh-fleet
              runbook: runbook.md#dshspendjumped

  - name: a morning like yesterday's is no jump
    interval: 10m
    input_series:
      - {series: 'dsh_cost_usd_total', values: 0+10x12 120x142 130+10x11}
    alert_rule_test:
      - {alertname: DshSpendJumped, eval_time: 1660m, exp_alerts: []}

  - name: the first day has nothing to compare with
    interval: 10m
    input_series:
      - {series: 'dsh_cost_usd_total', values: 0x24 10+10x11}
    alert_rule_test:
      - {alertname: DshSpendJumped, eval_time: 350m, exp_alerts: []}

  - name: an exporter is down, whatever its job is called; not another target
    input_series:
      - {series: 'up{job="dsh-exporter", instance="a"}', values: 0x20}
      - {series: 'up{job="agents", instance="b"}', values: 1 0x19}
      - {series: 'dsh_exporter_build_info{job="agents", instance="b"}', values: 1 stale}
      - {series: 'up{job="node", instance="c"}', values: 0x20}
      - {series: 'up{job="dsh-exporter", instance="d"}', values: 1x20}
    alert_rule_test:
      - {alertname: DshExporterDown, eval_time: 4m, exp_alerts: []}
      - alertname: DshExporterDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: dsh-exporter, instance: a}
            exp_annotations:
              summary: An exporter cannot be scraped.
              description: a has not answered for 5 minutes. No alert about its sessions can fire.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterdown
          - exp_labels: {severity: warning, job: agents, instance: b}
            exp_annotations:
              summary: An exporter cannot be scraped.
              description: b has not answered for 5 minutes. No alert about its sessions can fire.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterdown

  - name: pushes stop; not after a stop on purpose
    input_series:
      - {series: 'dsh_exporter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x5}
      - {series: 'dsh_exporter_heartbeat_timestamp_seconds{instance="stopped"}', values: 0+60x5 0 stale}
      - {series: 'dsh_exporter_heartbeat_timestamp_seconds{instance="alive"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: DshExporterSilent, eval_time: 14m, exp_alerts: []}
      - alertname: DshExporterSilent
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: An exporter has stopped pushing.
              description: The latest push of a is 20m 0s old. No alert about its sessions can fire.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexportersilent

  - name: behind, or never ready; not merely busy
    input_series:
      - {series: 'dsh_exporter_behind_bytes{instance="a"}', values: 4194304x20}
      - {series: 'dsh_exporter_behind_bytes{instance="starting"}', values: 2048x20}
      - {series: 'dsh_exporter_ready{instance="starting"}', values: 0x20}
      - {series: 'dsh_exporter_behind_bytes{instance="busy"}', values: 2048x20}
      - {series: 'dsh_exporter_ready{instance="busy"}', values: 1x20}
    alert_rule_test:
      - {alertname: DshExporterBehind, eval_time: 14m, exp_alerts: []}
      - alertname: DshExporterBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: An exporter does not keep up with its logs.
              description: a has been behind for 15 minutes, now by 4MiB.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterbehind
          - exp_labels: {severity: warning, instance: starting}
            exp_annotations:
              summary: An exporter does not keep up with its logs.
              description: starting has been behind for 15 minutes, now by 2kiB.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterbehind

  - name: logs stay unreadable; not for a moment
    input_series:
      - {series: 'dsh_exporter_unreadable_logs{instance="a", cause="permission"}', values: 3x20}
      - {series: 'dsh_exporter_unreadable_logs{instance="a", cause="io"}', values: 1x3 0x16}
    alert_rule_test:
      - {alertname: DshExporterCannotRead, eval_time: 14m, exp_alerts: []}
      - alertname: DshExporterCannotRead
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: permission}
            exp_annotations:
              summary: An exporter cannot read some logs.
              description: "a cannot read 3 of its logs and folders. Cause: permission."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexportercannotread

  - name: the state cannot be written
    input_series:
      - {series: 'dsh_exporter_state_writable{instance="a"}', values: 0x10}
      - {series: 'dsh_exporter_state_writable{instance="b"}', values: 1x10}
    alert_rule_test:
      - {alertname: DshExporterCannotWriteState, eval_time: 4m, exp_alerts: []}
      - alertname: DshExporterCannotWriteState
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: An exporter cannot write its state.
              description: The counters of a stand still until it can.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexportercannotwritestate

  - name: bars are dropped now; not long ago
    input_series:
      - {series: 'dsh_exporter_dropped_requests_total{instance="a"}', values: 0x30 7x10}
      - {series: 'dsh_exporter_dropped_requests_total{instance="b"}', values: 9x41}
    alert_rule_test:
      - {alertname: DshExporterDroppingRequests, eval_time: 30m, exp_alerts: []}
      - alertname: DshExporterDroppingRequests
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Session histories are losing bars.
              description: No scrape of a carried about 7 of its requests in 30 minutes. Counters still include them.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterdroppingrequests

  - name: pushes are dropped now; not long ago
    input_series:
      - series: 'dsh_exporter_push_dropped_total{instance="a", destination="otlp", signal="traces", cause="rejected"}'
        values: 5x30 9x10
    alert_rule_test:
      - {alertname: DshExporterDroppingPushes, eval_time: 30m, exp_alerts: []}
      - alertname: DshExporterDroppingPushes
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, destination: otlp, signal: traces, cause: rejected}
            exp_annotations:
              summary: An exporter has given up on data that it should push.
              description: "a dropped traces meant for otlp. Cause: rejected."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterdroppingpushes

  - name: every push fails; not one now and then
    input_series:
      - {series: 'dsh_exporter_push_failures_total{instance="a", destination="otlp", signal="traces"}', values: 0+1x20}
      - {series: 'dsh_exporter_push_sent_total{instance="a", destination="otlp", signal="traces"}', values: 50x20}
      - {series: 'dsh_exporter_push_failures_total{instance="b", destination="otlp", signal="traces"}', values: 0+1x20}
      - {series: 'dsh_exporter_push_sent_total{instance="b", destination="otlp", signal="traces"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: DshExporterPushFailing, eval_time: 9m, exp_alerts: []}
      - alertname: DshExporterPushFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, destination: otlp, signal: traces}
            exp_annotations:
              summary: An exporter cannot reach a destination.
              description: a fails to send any traces to otlp.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterpushfailing

  - name: two paths, with other labels or the same; not two exporters, nor a new address
    input_series:
      - {series: 'dsh_exporter_identity_info{instance="scraped", id="x"}', values: 1x20}
      - {series: 'dsh_exporter_identity_info{instance="pushed", id="x"}', values: 1x20}
      - {series: 'dsh_exporter_identity_info{instance="both", id="y"}', values: 1x20}
      - {series: 'up{instance="both"}', values: 1x20}
      - {series: 'dsh_exporter_heartbeat_timestamp_seconds{instance="both"}', values: 1+60x20}
      - {series: 'dsh_exporter_identity_info{instance="old", id="z"}', values: 1x2}
      - {series: 'dsh_exporter_identity_info{instance="new", id="z"}', values: _ _ 1x18}
    alert_rule_test:
      - {alertname: DshExporterArrivesTwice, eval_time: 14m, exp_alerts: []}
      - alertname: DshExporterArrivesTwice
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, id: x}
            exp_annotations:
              summary: One exporter arrives by two paths.
              description: The exporter with the id x is stored twice, so its sums cannot be trusted.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterarrivestwice
          - exp_labels: {severity: warning, id: y}
            exp_annotations:
              summary: One exporter arrives by two paths.
              description: The exporter with the id y is stored twice, so its sums cannot be trusted.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterarrivestwice

  - name: a new start or a new id; not a restart, nor a new label
    input_series:
      - {series: 'dsh_exporter_count_from_timestamp_seconds{instance="a"}', values: 100x9 700x80}
      - {series: 'dsh_exporter_identity_info{instance="b", id="x"}', values: 1x9}
      - {series: 'dsh_exporter_identity_info{instance="b", id="y"}', values: _x10 1x80}
      - {series: 'dsh_exporter_count_from_timestamp_seconds{instance="c"}', values: 100x5 _x5 100x80}
      - {series: 'dsh_exporter_identity_info{instance="c", id="z", pod="old"}', values: 1x5}
      - {series: 'dsh_exporter_identity_info{instance="c", id="z", pod="new"}', values: _x11 1x80}
    alert_rule_test:
      - {alertname: DshExporterLostState, eval_time: 9m, exp_alerts: []}
      - alertname: DshExporterLostState
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: An exporter has lost its state.
              description: a began again with a new state in the last hour.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterloststate
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: An exporter has lost its state.
              description: b began again with a new state in the last hour.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterloststate
      - {alertname: DshExporterLostState, eval_time: 75m, exp_alerts: []}

  - name: sessions stay hidden
    input_series:
      - {series: 'dsh_exporter_active_sessions{instance="a", gauges="hidden"}', values: 12x40}
      - {series: 'dsh_exporter_active_sessions{instance="a", gauges="shown"}', values: 1000x40}
    alert_rule_test:
      - {alertname: DshExporterHidesSessions, eval_time: 29m, exp_alerts: []}
      - alertname: DshExporterHidesSessions
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, gauges: hidden}
            exp_annotations:
              summary: An exporter has more active sessions than its limit.
              description: a shows no gauges for 12 of its sessions.
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterhidessessions

  - name: tokens without any price; not those with a list price, nor backfilled ones
    input_series:
      - {series: 'dsh_uncosted_tokens_total{provider="local", model="own"}', values: 0x10 500x80}
      - {series: 'dsh_unpriced_tokens_total{provider="gateway", model="listed"}', values: 0+100x90}
      - {series: 'dsh_uncosted_tokens_total{provider="local", model="old", origin="backfill"}', values: 0+100x90}
    alert_rule_test:
      - {alertname: DshTokensWithoutPrice, eval_time: 9m, exp_alerts: []}
      - alertname: DshTokensWithoutPrice
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, provider: local, model: own}
            exp_annotations:
              summary: A model in use has no price.
              description: "own on local has neither a price nor a list price, so every cost leaves it out."
              dashboard: /d/dsh-fleet
              runbook: runbook.md#dshtokenswithoutprice
      - {alertname: DshTokensWithoutPrice, eval_time: 80m, exp_alerts: []}

  - name: a store stays missing; not one that appears a little late
    input_series:
      - {series: 'dsh_exporter_stores_missing{instance="a"}', values: 1x40}
      - {series: 'dsh_exporter_stores_missing{instance="b"}', values: 1x20 0x20}
    alert_rule_test:
      - {alertname: DshExporterStoreMissing, eval_time: 29m, exp_alerts: []}
      - alertname: DshExporterStoreMissing
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: An exporter cannot find a store.
              description: "a has not found 1 of its stores for 30 minutes."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterstoremissing

  - name: events are skipped; not those of long ago
    input_series:
      - {series: 'dsh_exporter_skipped_events_total{instance="a", cause="invalid_line"}', values: 0x9 1x50}
      - {series: 'dsh_exporter_skipped_events_total{instance="b", cause="invalid_line"}', values: 7x60}
    alert_rule_test:
      - {alertname: DshExporterSkipsEvents, eval_time: 9m, exp_alerts: []}
      - alertname: DshExporterSkipsEvents
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: invalid_line}
            exp_annotations:
              summary: An exporter has skipped events.
              description: "a could not use some events in the last 30 minutes. Cause: invalid_line."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterskipsevents
      - {alertname: DshExporterSkipsEvents, eval_time: 45m, exp_alerts: []}

  - name: a reload failed; not one that was put right at once
    input_series:
      - {series: 'dsh_exporter_config_last_reload_successful{instance="a"}', values: 1 0x9 1x5}
      - {series: 'dsh_exporter_config_last_reload_successful{instance="b"}', values: 1x4 0x2 1x9}
    alert_rule_test:
      - {alertname: DshExporterReloadFailed, eval_time: 5m, exp_alerts: []}
      - alertname: DshExporterReloadFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: An exporter could not reload its configuration.
              description: "a still uses its previous configuration, and would not start with the new one."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterreloadfailed
      - {alertname: DshExporterReloadFailed, eval_time: 12m, exp_alerts: []}

  - name: two exporters report one session; not one exporter by two paths, nor a backfill
    input_series:
      - {series: 'dsh_exporter_identity_info{instance="a", id="x"}', values: 1x20}
      - {series: 'dsh_exporter_identity_info{instance="b", id="y"}', values: 1x20}
      - {series: 'dsh_exporter_identity_info{instance="c", id="z"}', values: 1x20}
      - {series: 'dsh_exporter_identity_info{instance="d", id="z"}', values: 1x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{instance="a", session="synced"}', values: 0x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{instance="b", session="synced"}', values: 0x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{instance="a", session="own"}', values: 0x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{instance="c", session="two-paths"}', values: 0x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{instance="d", session="two-paths"}', values: 0x20}
      - {series: 'dsh_session_last_activity_timestamp_seconds{instance="b", session="own", origin="backfill"}', values: 0x20}
    alert_rule_test:
      - {alertname: DshSessionReportedTwice, eval_time: 9m, exp_alerts: []}
      - alertname: DshSessionReportedTwice
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Two exporters report the same sessions.
              description: "Another exporter also reports 1 of the sessions of a, so sums count them twice."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshsessionreportedtwice
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: Two exporters report the same sessions.
              description: "Another exporter also reports 1 of the sessions of b, so sums count them twice."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshsessionreportedtwice

  - name: two processes take turns in one series; not restarts, nor a restored backup
    input_series:
      - {series: 'dsh_exporter_config_last_reload_success_timestamp_seconds{instance="a"}', values: 1 2 1 2 1 2 1 2 2x30}
      - {series: 'dsh_exporter_read_bytes_total{instance="b"}', values: 10 50 11 51 12 52 13 53 53x30}
      - {series: 'dsh_exporter_config_last_reload_success_timestamp_seconds{instance="c"}', values: 1+1x38}
      - {series: 'dsh_exporter_read_bytes_total{instance="c"}', values: 50 60 10+1x36}
    alert_rule_test:
      - {alertname: DshExportersWriteAsOne, eval_time: 4m, exp_alerts: []}
      - alertname: DshExportersWriteAsOne
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Two exporters write into the same series.
              description: "Two processes report as a, so rates and increases of its counters are far too high."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterswriteasone
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: Two exporters write into the same series.
              description: "Two processes report as b, so rates and increases of its counters are far too high."
              dashboard: /d/dsh-health
              runbook: runbook.md#dshexporterswriteasone
      - {alertname: DshExportersWriteAsOne, eval_time: 30m, exp_alerts: []}
