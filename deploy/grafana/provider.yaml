apiVersion: 1
providers:
  - name: hordegrid
    type: file
    options: { path: /etc/grafana/dashboards }
