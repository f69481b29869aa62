global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: scoregate
    # Compose answers a service's name with the address of each replica.
    dns_sd_configs:
      - {names: [worker, gateway, audit, archive], type: A, port: 9100, refresh_interval: 10s}
    relabel_configs:
      # The alerts and the dashboard tell installations apart by this label.
      - {target_label: namespace, replacement: compose}
      - {target_label: container, source_labels: [__meta_dns_name]}
