# Your own sessions:  docker compose up -d
# A made-up fleet:    docker compose --profile demo up -d
# Grafana is then at http://localhost:3000, Prometheus at :9090 and the exporter's page at :9465.
name: dsh-exporter

x-exporter: &exporter
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Logs are 0600, and Compose cannot know their owner. Of root's powers this leaves only that of ignoring file modes,
# on a read-only mount of the logs. The rest of the dsh home, with its API keys, stays outside.
x-reader: &reader
  <<: *exporter
  profiles: [live]
  user: "0:0"
  cap_add: [DAC_OVERRIDE]
  environment:
    DSH_EXPORTER_STORE: /sessions
    # So that a session in your home folder has the project `~`, not your user name.
    HOME: ${HOME:-/}
    DSH_EXPORTER_PUSH_INSTANCE: local
  volumes:
    - state:/state
    - type: bind
      source: ${DSH_HOME:-~/.dsh}/sessions
      target: /sessions
      read_only: true
      # Docker would create a missing folder as root, and the harness could not write to it.
      bind: { create_host_path: false }

x-prometheus: &prometheus
  image: prom/prometheus:v3.5.3
  restart: unless-stopped
  ports: ["127.0.0.1:9090:9090"]
  command:
    - --config.file=/etc/prometheus/prometheus.yml
    - --storage.tsdb.path=/prometheus
    - --storage.tsdb.retention.time=1y
    - --web.enable-remote-write-receiver

services:
  exporter:
    <<: *reader
    command: [serve, --web.page]
    restart: unless-stopped
    ports: ["127.0.0.1:9465:9465"]

  backfill:
    <<: *reader
    # Prometheus keeps a year, and a backfill sends nothing if a server would drop some of it.
    command: [backfill, --since=364d, --remote-write.url=http://prometheus:9090/api/v1/write]
    depends_on:
      prometheus: { condition: service_healthy }

  prometheus:
    <<: *prometheus
    profiles: [live]
    depends_on: [exporter]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro
    # Backfill needs both: the exporter's state says where the past ends. Its own image has nothing to probe with.
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:9090/-/ready && wget -q -O /dev/null http://exporter:9465/-/healthy
      interval: 5s
      retries: 60

  # The demo has a Prometheus of its own, so that made-up costs never mix with real ones.
  demo:
    <<: *exporter
    profiles: [demo]
    command: [serve, --demo, --web.page, --remote-write.url=http://demo-prometheus:9090/api/v1/write]
    environment:
      DSH_EXPORTER_PUSH_INSTANCE: demo
    tmpfs: ["/tmp:mode=1777"]
    ports: ["127.0.0.1:9465:9465"]
    depends_on: [demo-prometheus]

  demo-prometheus:
    <<: *prometheus
    profiles: [demo]
    restart: "no"
    networks:
      default: { aliases: [prometheus] }
    tmpfs: ["/prometheus:mode=1777"]
    volumes:
      - ./prometheus-demo.yml:/etc/prometheus/prometheus.yml:ro
      - ../../dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:13.2.3
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/fleet.json
    volumes:
      - ./grafana:/etc/grafana/provisioning:ro
      - ../../dashboards:/etc/dashboards:ro

volumes:
  state:
  prometheus:
