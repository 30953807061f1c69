# promtool test rules alerts-test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'readroom_workers{stage="segmentation"}', values: 1 1 0 0 0 0 1}
      - {series: 'readroom_queue_oldest_wait_seconds{stage="delivery"}', values: 0+120x6}
      - {series: 'readroom_refused_cases{destination="pacs"}', values: _ 1+1x5}
      - {series: 'readroom_undelivered{destination="viewer", state="refused"}', values: 1+1x6}
    alert_rule_test:
      - eval_time: 4m
        alertname: ReadroomResultsRefused
        exp_alerts:
          - exp_labels: {severity: page, destination: pacs}
            exp_annotations: {summary: "pacs refuses results, which are not sent again unless someone asks."}
      - {eval_time: 3m, alertname: ReadroomNoWorker}
      - eval_time: 5m
        alertname: ReadroomNoWorker
        exp_alerts:
          - exp_labels: {severity: page, stage: segmentation}
            exp_annotations: {summary: No worker is taking segmentation jobs.}
      - {eval_time: 6m, alertname: ReadroomStudyWaits}
      - eval_time: 6m
        alertname: ReadroomResultsUndelivered
        exp_alerts:
          - exp_labels: {severity: page, stage: delivery}
            exp_annotations: {summary: A result or an alert has waited over five minutes for its destination.}
