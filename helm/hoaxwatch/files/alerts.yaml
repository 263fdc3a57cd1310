# docs/operations.md says what to do about each.
groups:
  - name: hoaxwatch
    rules:
      - alert: HoaxwatchSupervisorAbsent
        expr: absent(hoaxwatch_detectors_max{job="hoaxwatch"})
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No supervisor is reporting, so no post is being scored."}

      - alert: HoaxwatchServerUnreachable
        expr: hoaxwatch_reachable{job="hoaxwatch"} == 0 and on (instance) hoaxwatch_detectors_max{job="hoaxwatch"}
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The supervisor cannot reach {{ $labels.server }}."}

      - alert: HoaxwatchLatencyGoalMissed
        expr: hoaxwatch_lag_seconds{job="hoaxwatch"} > hoaxwatch_latency_goal_seconds{job="hoaxwatch"}
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Posts wait {{ $value | humanizeDuration }} to be read."}

      - alert: HoaxwatchBacklogNearsRetention
        expr: hoaxwatch_retention_used_ratio{job="hoaxwatch"} > 0.7
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The oldest unread post has used {{ $value | humanizePercentage }} of its retention."}

      - alert: HoaxwatchPostsExpired
        expr: increase(hoaxwatch_expired_total{job="hoaxwatch"}[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Retention has removed posts that were never read."}

      - alert: HoaxwatchDetectorsPending
        expr: hoaxwatch_detectors{job="hoaxwatch", state="pending"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Ray cannot place {{ $value }} of the detectors."}

      - alert: HoaxwatchActorsRestarting
        expr: increase(hoaxwatch_restarts_total{job="hoaxwatch"}[15m]) > 3
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.actor }} keeps dying."}

      - alert: HoaxwatchIndexerLagging
        expr: |
          hoaxwatch_indexer_lag_events{job="hoaxwatch"}
            > 1000 + 60 * sum without (verdict) (rate(hoaxwatch_verdicts_total{job="hoaxwatch"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Redis is {{ $value | humanize }} verdicts behind the topic."}

      - alert: HoaxwatchImageFailures
        expr: |
          sum by (job) (rate(hoaxwatch_images_total{job="hoaxwatch", status!~"ok|not_needed"}[5m]))
            / (sum by (job) (rate(hoaxwatch_images_total{job="hoaxwatch", status!="not_needed"}[5m])) > 0.1)
            > 0.2
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the images cannot be used."}

      - alert: HoaxwatchDeadLetters
        expr: |
          sum without (reason) (rate(hoaxwatch_dead_letters_total{job="hoaxwatch"}[10m]))
            / rate(hoaxwatch_posts_total{job="hoaxwatch"}[10m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the events get no verdict."}

      - alert: HoaxwatchModelRolledBack
        expr: hoaxwatch_rollout{job="hoaxwatch", state="rolled back"} == 1
        labels: {severity: warning}
        annotations: {summary: "The configured model has failed. The old one serves only until the next restart."}

      - alert: HoaxwatchScoresDrifting
        expr: hoaxwatch_score_drift{job="hoaxwatch"} > 0.25
        for: 30m
        labels: {severity: info}
        annotations: {summary: "The scores are unlike those of the last day."}

      - alert: HoaxwatchBridgeBehind
        expr: hoaxwatch_bridge_behind_seconds{job="hoaxwatch"} > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The Bluesky bridge is {{ $value | humanizeDuration }} behind."}
