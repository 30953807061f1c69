# Beside this file: a viewer's API token, and a copy of the web service's certificate.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: readroom
    scrape_interval: 15s
    scheme: https
    authorization: {credentials_file: token}
    tls_config: {ca_file: https-cert.pem}
    static_configs:
      - targets: ["localhost:8080"]
