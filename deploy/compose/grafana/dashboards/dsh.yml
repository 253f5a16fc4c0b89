apiVersion: 1
providers:
  - name: dsh-exporter
    folder: DeepSeek Harness
    type: file
    options:
      path: /etc/dashboards
