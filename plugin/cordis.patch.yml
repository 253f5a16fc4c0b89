- insert:
    - id: dsh-exporter
      name: dsh-exporter-plugin
