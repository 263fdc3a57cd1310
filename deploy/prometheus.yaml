global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: hoaxwatch
    dns_sd_configs:  # With a fixed list, a bridge that is not meant to run would show as down.
      - {names: [hoaxwatch, bluesky], type: A, port: 9464}
