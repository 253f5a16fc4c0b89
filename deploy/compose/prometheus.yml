global:
  scrape_interval: 15s
  evaluation_interval: 15s

storage:
  tsdb:
    # Backfill sends old samples. The retention decides how many of them are kept.
    out_of_order_time_window: 10y

rule_files: [alerts.yml]

scrape_configs:
  - job_name: dsh-exporter
    # Each request's samples carry its own time.
    honor_timestamps: true
    static_configs:
      - targets: ["exporter:9465"]
        # The same as backfill's.
        labels: { instance: local }
