# Scrapes the daemons of examples/high-availability. The targets are written out, so that they outlast an outage of the cluster.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: nodeboot
    scrape_interval: 1m
    static_configs:
      - targets: ['cp1:10270', 'cp2:10270', 'cp3:10270']
