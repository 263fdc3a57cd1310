# docker compose -f deploy/compose.yaml up --build        Add `--profile bluesky` before `up` for live posts.
# Only the console asks for a password, so every port is on loopback.
name: hoaxwatch

x-hoaxwatch: &hoaxwatch
  build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
  environment: &environment
    HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
    HOAXWATCH_REDIS__URL: redis://redis:6379/0
    HOAXWATCH_MONITORING__HOST: 0.0.0.0
    HOAXWATCH_MONITORING__PORT: 9464
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_started}
  init: true
  restart: unless-stopped

services:
  hoaxwatch:
    <<: *hoaxwatch
    shm_size: 256m
    stop_grace_period: 40s
    volumes: [cache:/cache]

  bluesky:
    <<: *hoaxwatch
    profiles: [bluesky]
    command: [hoaxwatch, feed, bluesky, --has-image, --sample, "0.25"]

  console:  # Export a HOAXWATCH_CONSOLE__TOKEN of 16 characters or more, and add `--profile console`.
    <<: *hoaxwatch
    profiles: [console]
    command: [hoaxwatch, console, --host, 0.0.0.0]
    environment: {<<: *environment, HOAXWATCH_CONSOLE__TOKEN: null}
    ports: [127.0.0.1:8470:8470]

  kafka:
    image: apache/kafka:4.3.2
    ports: [127.0.0.1:9092:9092]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,COMPOSE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,COMPOSE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,COMPOSE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: COMPOSE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, kafka:19092, --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  redis:
    image: redis:8
    command: [redis-server, --save, ""]  # It refills from the verdicts topic.
    ports: [127.0.0.1:6379:6379]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/hoaxwatch/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: [127.0.0.1:3000:3000]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboard.json:ro

volumes:
  cache:
  kafka:
