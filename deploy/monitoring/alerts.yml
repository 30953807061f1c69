groups:
  - name: readroom
    rules:
      - alert: ReadroomDown
        expr: up{job="readroom"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Readroom's web service or its database does not answer."}
      - alert: ReadroomNoWorker
        expr: readroom_workers == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No worker is taking {{ $labels.stage }} jobs."}
      - alert: ReadroomStudyWaits
        expr: readroom_queue_oldest_wait_seconds{stage!="delivery"} > 300
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A study has waited over five minutes for {{ $labels.stage }}."}
      - alert: ReadroomResultsUndelivered
        expr: readroom_queue_oldest_wait_seconds{stage="delivery"} > 300
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A result or an alert has waited over five minutes for its destination."}
      - alert: ReadroomResultsRefused
        expr: readroom_refused_cases > 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.destination }} refuses results, which are not sent again unless someone asks."}
      - alert: ReadroomDeliveryFailed
        expr: readroom_undelivered{state="failed"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Results for {{ $labels.destination }} could not be made."}
      - alert: ReadroomCaseFailed
        expr: delta(readroom_failed_cases[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "A case failed in the last hour, and was not analysed."}
      - alert: ReadroomAttemptsFailing
        expr: increase(readroom_attempts_failed_total{stage!="delivery"}[15m]) > 10
        labels: {severity: warning}
        annotations: {summary: "Attempts at {{ $labels.stage }} keep failing."}
      - alert: ReadroomPaused
        expr: readroom_queue_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.stage }} has been paused for half an hour."}
      - alert: ReadroomDiskLow
        expr: readroom_disk_free_bytes / readroom_disk_size_bytes < 0.1 or readroom_disk_full_in_seconds < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Under a tenth of the store's disk is free, or it will be full within two weeks."}
      - alert: ReadroomNoImages
        expr: time() - readroom_last_image_timestamp_seconds > 12 * 3600
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "No image has come for twelve hours."}
