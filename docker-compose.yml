# A whole trueup to look at: `docker compose up --build --wait`, then open http://127.0.0.1:8642.
# It has one broker and no authentication, so it is not for production. See docs/guides/deploying.md.
name: trueup

x-trueup: &trueup
  image: ${TRUEUP_IMAGE:-trueup:local}
  pull_policy: never
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    TRUEUP_BROKERS: kafka:19092
  depends_on:
    kafka: { condition: service_healthy }

x-checks: &checks
  interval: 3s
  timeout: 10s
  retries: 5
  start_period: 3m

x-worker: &worker
  <<: *trueup
  command: [run]
  stop_grace_period: 30s
  healthcheck:
    <<: *checks
    test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]

services:
  kafka:
    image: ${KAFKA_IMAGE:-apache/kafka:4.1.1}
    restart: unless-stopped
    environment:
      CLUSTER_ID: dHJ1ZXVwLWNvbXBvc2UtMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *checks
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]

  # The other services use the image that this one builds.
  worker-1:
    <<: *worker
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [BASE_IMAGE, BUILD_IMAGE, TRUEUP_CORE]
    ports: ["127.0.0.1:${METRICS_PORT_1:-9464}:9464"]
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:${METRICS_PORT_2:-9465}:9464"]
    volumes: ["worker-2:/data"]

  dashboard:
    <<: *trueup
    command: [dashboard, --bind, 0.0.0.0, --port, "8642"]
    ports: ["127.0.0.1:${DASHBOARD_PORT:-8642}:8642"]
    healthcheck:
      <<: *checks
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8642/readyz')"]

  # A scheduler, three nodes with real processes, and a failure every few seconds.
  cluster:
    <<: *trueup
    command: [demo, --cluster-only]
    healthcheck:
      <<: *checks
      test: [CMD, test, -e, /tmp/trueup-demo.ready]

volumes:
  kafka:
  worker-1:
  worker-2:
