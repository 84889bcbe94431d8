apiVersion: 1
providers:
  - name: sketchwatch
    type: file
    options:
      path: /etc/grafana/dashboards
