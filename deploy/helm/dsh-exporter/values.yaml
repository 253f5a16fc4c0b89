# daemonset: an exporter on each node follows the logs on that node.
# sidecar:   a Job runs one agent with an exporter beside it, which pushes.
# gateway:   one exporter takes the events that the harness plugin sends.
mode: daemonset

image:
  # Required. Build the Dockerfile and push it to a registry of yours.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The exporter's config file, as TOML text.
config: ""

# Where to push. A sidecar needs this or an OTLP endpoint in `env`. Never push to a backend that also scrapes.
remoteWriteUrl: ""

daemonset:
  # Paths or globs on the node. Each is mounted read-only from the folder above its first wildcard, which must exist.
  stores:
    - /home/*/.dsh
    # Pods that keep $DSH_HOME in an emptyDir called dsh-home:
    # - /var/lib/kubelet/pods/*/volumes/kubernetes.io~empty-dir/dsh-home
  # On the node. A folder named after the release is made in it.
  stateRoot: /var/lib/dsh-exporter

sidecar:
  # The agent's container, without a name: image, command, env and so on. The chart sets DSH_HOME.
  agent: {}
  # Both containers run as this user, so the exporter may read the logs.
  user: 1000
  backoffLimit: 0

gateway:
  # Required. An existing Secret with the token that plugins send.
  tokenSecret: ""
  tokenKey: token
  storage: 2Gi
  # The cluster's default if empty.
  storageClass: ""

# These two need the Prometheus Operator, which may select them by label.
serviceMonitor:
  enabled: false
  labels: {}
  # At most 60s, or some requests get no bar.
  interval: 30s

prometheusRule:
  enabled: false
  labels: {}

# One ConfigMap for each dashboard, for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

# For the exporter's container.
args: []
env: []
envFrom: []
volumeMounts: []
resources:
  requests: { cpu: 10m, memory: 64Mi }
  limits: { memory: 512Mi }

# For the pod.
volumes: []
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
terminationGracePeriodSeconds: 60
