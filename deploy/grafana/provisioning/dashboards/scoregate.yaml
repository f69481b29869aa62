apiVersion: 1
providers:
  - name: scoregate
    type: file
    options: {path: /etc/grafana/dashboards}
