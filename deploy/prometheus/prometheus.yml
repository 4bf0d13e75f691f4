global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hordegrid
    authorization: { credentials_file: /run/secrets/admin-token }
    static_configs: [{ targets: ["server:8080"] }]
