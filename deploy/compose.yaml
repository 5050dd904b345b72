# Kafka, each role in a container, Prometheus, Grafana and a feed of real flights:
#   docker compose up --build
# With the embedder on a GPU, and with no demo feed:
#   docker compose --profile gpu up --build
name: horocast

x-image: &image
  image: horocast:0.1.0
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: { condition: service_healthy }

x-role: &role
  <<: *image
  # A role exits with an error when Kafka fails it, and resumes when it is started again.
  restart: unless-stopped
  # Time to finish the batch and write a checkpoint.
  stop_grace_period: 2m
  environment: &settings
    HOROCAST_BROKER: kafka:19092
    HOROCAST_INTERVAL: ${HOROCAST_INTERVAL:-1d}
    HOROCAST_LOG_FORMAT: json
  # One volume for all, so that `horocast backup` finds every role's checkpoints.
  volumes: ["state:/state"]
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.urlopen("http://127.0.0.1:8750/healthz", timeout=8)
    interval: 30s
    timeout: 10s
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 1m

  intake:
    <<: *role
    # The other services run the image that this one builds.
    build: &build
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --role, intake]

  walker-0:
    <<: *role
    command: [serve, --role, walker, --shard, 0/2]

  walker-1:
    <<: *role
    command: [serve, --role, walker, --shard, 1/2]

  # On one host, threads share the training more cheaply than shards do.
  embedder:
    <<: *role
    profiles: [cpu]
    command: [serve, --role, embedder, --device, cpu]

  embedder-gpu:
    <<: *role
    profiles: [gpu]
    image: horocast:0.1.0-cuda
    build:
      <<: *build
      args: { VARIANT: cuda }
    command: [serve, --role, embedder, --device, cuda]
    networks:
      default: { aliases: [embedder] }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  forecaster:
    <<: *role
    command: [serve, --role, forecaster]
    ports: ["127.0.0.1:8750:8750"]
    environment:
      <<: *settings
      # The page and the API stay shut until this is set.
      HOROCAST_HTTP_TOKEN: ${HOROCAST_HTTP_TOKEN:-}

  # It is not restarted, as that would send the same flights again.
  demo:
    <<: *image
    profiles: [demo]
    command: [demo, --broker, "kafka:19092"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/horocast.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/horocast.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/horocast.json:ro
    # Metrics hold no users' data, so anyone on this host may look, and there is no account.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/horocast.json

volumes:
  kafka:
  state:
  prometheus:
