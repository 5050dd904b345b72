apiVersion: 1
providers:
  - name: horocast
    type: file
    options: { path: /etc/grafana/dashboards }
