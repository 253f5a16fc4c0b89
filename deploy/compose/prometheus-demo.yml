# The demo pushes, so nothing is scraped.
global:
  evaluation_interval: 15s

storage:
  tsdb:
    out_of_order_time_window: 1y

rule_files: [alerts.yml]
