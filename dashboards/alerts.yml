# Alerting rules for dsh-exporter. runbook.md says what to do about each.
#
# critical pages someone, warning waits for working hours, info only explains.
# A rule about a session also asks for an event in the last minutes, so one that its user has left raises nothing.
# origin="" leaves out what `backfill` sent.
groups:
  - name: dsh-context
    rules:
      - alert: DshContextNearCompaction
        expr: |
          dsh_context_pressure_ratio{origin=""} > 0.9
          and time() - dsh_session_last_activity_timestamp_seconds < 300
        labels:
          severity: info
        annotations:
          summary: A session is about to be compacted.
          description: >-
            Session {{ $labels.session }} in {{ $labels.project }} is at {{ $value | humanizePercentage }}
            of its compaction threshold.
          dashboard: /d/dsh-session?var-session={{ $labels.session | urlquery }}
          runbook: runbook.md#dshcontextnearcompaction

      - alert: DshContextWindowNearlyFull
        expr: |
          dsh_context_projected_tokens{origin=""} / dsh_context_window_tokens > 0.95
          and dsh_session_turn_open == 1
          and time() - dsh_session_last_activity_timestamp_seconds < 300
        # Longer than the five minutes above, so that a harness killed in mid-turn never gets here.
        for: 6m
        labels:
          severity: critical
        annotations:
          summary: A working agent is running out of context window.
          description: >-
            Session {{ $labels.session }} in {{ $labels.project }} fills {{ $value | humanizePercentage }}
            of its window and is still at work.
          dashboard: /d/dsh-session?var-session={{ $labels.session | urlquery }}
          runbook: runbook.md#dshcontextwindownearlyfull

      - alert: DshContextNotCompacting
        # The harness looks at the threshold before each step, so only further steps show that it does not act.
        expr: |
          dsh_context_pressure_ratio{origin=""} > 1
          and changes(dsh_session_steps[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A session works on above its compaction threshold.
          description: >-
            Session {{ $labels.session }} in {{ $labels.project }} is at {{ $value | humanizePercentage }}
            of its compaction threshold, and has been above it for 10 minutes.
          dashboard: /d/dsh-session?var-session={{ $labels.session | urlquery }}
          runbook: runbook.md#dshcontextnotcompacting

      - alert: DshContextOverflow
        expr: |
          sum without (code) (increase(dsh_model_failed_attempts_total{code="CONTEXT_WINDOW_EXCEEDED", origin=""}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: The provider refused a prompt as too long.
          description: >-
            {{ $labels.model }} refused about {{ $value | printf "%.0f" }} of the prompts of {{ $labels.project }}
            in 15 minutes.
          dashboard: /d/dsh-fleet?var-project={{ $labels.project | urlquery }}
          runbook: runbook.md#dshcontextoverflow

      - alert: DshCompactionFailing
        # increase() extrapolates, so 1.5 stands for "two or more".
        expr: |
          sum without (outcome) (increase(dsh_context_compactions_total{outcome="failed", origin=""}[30m])) > 1.5
        labels:
          severity: warning
        annotations:
          summary: Compactions fail repeatedly.
          description: >-
            About {{ $value | printf "%.0f" }} compactions on {{ $labels.model }} failed in {{ $labels.project }}
            in 30 minutes.
          dashboard: /d/dsh-fleet?var-project={{ $labels.project | urlquery }}
          runbook: runbook.md#dshcompactionfailing

      - alert: DshCompactionThrashing
        expr: |
          dsh_session_compactions{origin=""} - min_over_time(dsh_session_compactions[30m]) >= 3
          and time() - dsh_session_last_activity_timestamp_seconds < 300
        labels:
          severity: warning
        annotations:
          summary: A session is compacted again and again.
          description: >-
            Session {{ $labels.session }} in {{ $labels.project }} was compacted {{ $value }} times in 30 minutes.
          dashboard: /d/dsh-session?var-session={{ $labels.session | urlquery }}
          runbook: runbook.md#dshcompactionthrashing

      - alert: DshPromptCrowdsWindow
        # One alert for a project: its sessions share the prompt and the tools.
        expr: |
          max without (session) (
            sum without (category) (dsh_context_tokens{category=~"system|tool_schemas", origin=""}) / dsh_context_window_tokens
            and time() - dsh_session_last_activity_timestamp_seconds < 300
          ) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The system prompt and tool schemas take much of the window.
          description: >-
            In {{ $labels.project }} they take {{ $value | humanizePercentage }} of the window before any work is done.
          dashboard: /d/dsh-savings?var-project={{ $labels.project | urlquery }}
          runbook: runbook.md#dshpromptcrowdswindow

  - name: dsh-cost
    # These read days of samples.
    interval: 2m
    rules:
      - alert: DshCacheHitShareCollapsed
        expr: |
          (
            sum by (project, provider, model) (increase(dsh_usage_tokens_total{type="cache_read", origin=""}[30m]))
            /
            (sum by (project, provider, model) (increase(dsh_usage_tokens_total{type!="output", origin=""}[30m])) > 2e6)
          ) < 0.5
          and
          (
            sum by (project, provider, model) (increase(dsh_usage_tokens_total{type="cache_read", origin=""}[3d] offset 2h))
            /
            sum by (project, provider, model) (increase(dsh_usage_tokens_total{type!="output", origin=""}[3d] offset 2h))
          ) > 0.7
          # One cold start of a large session is no collapse.
          and sum by (project, provider, model) (increase(dsh_requests_total{origin=""}[30m])) > 20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prompts have stopped coming from the cache.
          description: >-
            {{ $labels.project }} reads {{ $value | humanizePercentage }} of its prompts on {{ $labels.model }}
            from the cache. Over the three days before, it was above 70%.
          dashboard: /d/dsh-savings?var-project={{ $labels.project | urlquery }}
          runbook: runbook.md#dshcachehitsharecollapsed

      - alert: DshSpendJumped
        # Against the busiest hour, since every Monday morning is far above the average one.
        expr: |
          sum(increase(dsh_cost_usd_total{origin=""}[1h])) > 5
          and sum(increase(dsh_cost_usd_total{origin=""}[1h]))
            > 2 * max_over_time(sum(increase(dsh_cost_usd_total{origin=""}[1h]))[7d:30m] offset 2h)
          and count(last_over_time(dsh_cost_usd_total{origin=""}[6d] offset 1d))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Spend is far above anything in the past week.
          description: >-
            The last hour cost ${{ $value | printf "%.2f" }}, more than twice the busiest hour of the week before.
          dashboard: /d/dsh-fleet
          runbook: runbook.md#dshspendjumped

      - alert: DshTokensWithoutPrice
        expr: |
          sum by (provider, model) (increase(dsh_uncosted_tokens_total{origin=""}[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: A model in use has no price.
          description: >-
            {{ $labels.model }} on {{ $labels.provider }} has neither a price nor a list price, so every cost leaves it out.
          dashboard: /d/dsh-fleet
          runbook: runbook.md#dshtokenswithoutprice

  - name: dsh-exporter
    rules:
      - alert: DshExporterDown
        # The second half finds an exporter whose job has another name.
        expr: |
          up{job=~".*dsh-exporter.*"} == 0
          or (up == 0 and on (job, instance) last_over_time(dsh_exporter_build_info[1d]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An exporter cannot be scraped.
          description: "{{ $labels.instance }} has not answered for 5 minutes. No alert about its sessions can fire."
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterdown

      - alert: DshExporterSilent
        # An exporter that was stopped on purpose leaves a heartbeat of 0.
        expr: |
          time() - (last_over_time(dsh_exporter_heartbeat_timestamp_seconds[6h]) > 0) > 600
        labels:
          severity: warning
        annotations:
          summary: An exporter has stopped pushing.
          description: >-
            The latest push of {{ $labels.instance }} is {{ $value | humanizeDuration }} old.
            No alert about its sessions can fire.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexportersilent

      - alert: DshExporterBehind
        # A busy exporter has a few bytes waiting at most moments.
        expr: |
          dsh_exporter_behind_bytes > 1024 * 1024 or (dsh_exporter_behind_bytes and dsh_exporter_ready == 0)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An exporter does not keep up with its logs.
          description: "{{ $labels.instance }} has been behind for 15 minutes, now by {{ $value | humanize1024 }}B."
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterbehind

      - alert: DshExporterStoreMissing
        expr: dsh_exporter_stores_missing > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: An exporter cannot find a store.
          description: >-
            {{ $labels.instance }} has not found {{ $value }} of its stores for 30 minutes.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterstoremissing

      - alert: DshExporterCannotRead
        expr: dsh_exporter_unreadable_logs > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An exporter cannot read some logs.
          description: "{{ $labels.instance }} cannot read {{ $value }} of its logs and folders. Cause: {{ $labels.cause }}."
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexportercannotread

      - alert: DshExporterSkipsEvents
        expr: increase(dsh_exporter_skipped_events_total{origin=""}[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: An exporter has skipped events.
          description: >-
            {{ $labels.instance }} could not use some events in the last 30 minutes. Cause: {{ $labels.cause }}.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterskipsevents

      - alert: DshExporterReloadFailed
        expr: dsh_exporter_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An exporter could not reload its configuration.
          description: >-
            {{ $labels.instance }} still uses its previous configuration, and would not start with the new one.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterreloadfailed

      - alert: DshExporterCannotWriteState
        expr: dsh_exporter_state_writable == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An exporter cannot write its state.
          description: The counters of {{ $labels.instance }} stand still until it can.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexportercannotwritestate

      - alert: DshExporterLostState
        # With a fixed --count-from, only the id tells a new state from the old one.
        expr: |
          count by (job, instance) (
            max_over_time(dsh_exporter_count_from_timestamp_seconds[1h])
            > min_over_time(dsh_exporter_count_from_timestamp_seconds[1h])
          )
          or count by (job, instance) (count by (job, instance, id) (last_over_time(dsh_exporter_identity_info[1h]))) > 1
        labels:
          severity: warning
        annotations:
          summary: An exporter has lost its state.
          description: "{{ $labels.instance }} began again with a new state in the last hour."
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterloststate

      - alert: DshExporterDroppingRequests
        expr: increase(dsh_exporter_dropped_requests_total[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Session histories are losing bars.
          description: >-
            No scrape of {{ $labels.instance }} carried about {{ $value | printf "%.0f" }} of its requests in 30 minutes.
            Counters still include them.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterdroppingrequests

      - alert: DshExporterDroppingPushes
        expr: increase(dsh_exporter_push_dropped_total[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: An exporter has given up on data that it should push.
          description: >-
            {{ $labels.instance }} dropped {{ $labels.signal }} meant for {{ $labels.destination }}.
            Cause: {{ $labels.cause }}.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterdroppingpushes

      - alert: DshExporterPushFailing
        expr: |
          increase(dsh_exporter_push_failures_total[10m]) > 0 unless increase(dsh_exporter_push_sent_total[10m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: An exporter cannot reach a destination.
          description: "{{ $labels.instance }} fails to send any {{ $labels.signal }} to {{ $labels.destination }}."
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterpushfailing

      - alert: DshExporterArrivesTwice
        # The second half finds a scrape and a push that write into the very same series.
        expr: |
          count by (id) (dsh_exporter_identity_info) > 1
          or count by (id) (
            dsh_exporter_identity_info
            and on (job, instance) up == 1
            and on (job, instance) dsh_exporter_heartbeat_timestamp_seconds > 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One exporter arrives by two paths.
          description: The exporter with the id {{ $labels.id }} is stored twice, so its sums cannot be trusted.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterarrivestwice

      - alert: DshSessionReportedTwice
        # Exporters are told apart by their ids, so one that arrives by two paths raises only the alert above.
        # There is one alert for each exporter, however many sessions it shares.
        expr: |
          count by (job, instance) (
            dsh_session_last_activity_timestamp_seconds{origin=""}
            and on (session) count by (session) (
              group by (session, id) (
                dsh_session_last_activity_timestamp_seconds{origin=""}
                * on (job, instance) group_left (id) topk by (job, instance) (1, dsh_exporter_identity_info)
              )
            ) > 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Two exporters report the same sessions.
          description: >-
            Another exporter also reports {{ $value }} of the sessions of {{ $labels.instance }}, so sums count them twice.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshsessionreportedtwice

      - alert: DshExportersWriteAsOne
        # In one process these two values only rise. They fall again and again when two processes take turns.
        # A restored backup or a corrected clock makes them fall once.
        expr: |
          resets(dsh_exporter_config_last_reload_success_timestamp_seconds[15m]) > 2
          or resets(dsh_exporter_read_bytes_total[15m]) > 2
        labels:
          severity: warning
        annotations:
          summary: Two exporters write into the same series.
          description: >-
            Two processes report as {{ $labels.instance }}, so rates and increases of its counters are far too high.
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterswriteasone

      - alert: DshExporterHidesSessions
        expr: dsh_exporter_active_sessions{gauges="hidden"} > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: An exporter has more active sessions than its limit.
          description: "{{ $labels.instance }} shows no gauges for {{ $value }} of its sessions."
          dashboard: /d/dsh-health
          runbook: runbook.md#dshexporterhidessessions
