# All of Scoregate on one machine. See docs/operations.md.
#   SCOREGATE_UPSTREAM=https://api.openai.com/v1 docker compose -f deploy/compose.yaml up --build
name: scoregate

x-scoregate: &scoregate
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]  # replay and the reports write temporary files
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.build_opener(r.ProxyHandler({})).open("http://127.0.0.1:9100/readyz")
    interval: 10s
    timeout: 5s
    start_period: 60s

x-kafka: &kafka
  SCOREGATE_BROKERS: kafka:19092

services:
  worker:
    <<: *scoregate
    command: [process, --policy, /etc/scoregate/policy-config.yaml]
    environment: *kafka
    env_file:
      - {path: worker.env, required: false}  # the keys of remote checks
    volumes:
      # The directory, since a mounted file would go stale when an editor replaces it.
      - ${POLICY_DIR:-./live-policy}:/etc/scoregate:ro
    deploy: {replicas: 2}

  gateway:
    <<: *scoregate
    command: [gateway]
    environment:
      <<: *kafka
      SCOREGATE_UPSTREAM: ${SCOREGATE_UPSTREAM:?set it to the provider's base URL}
      SCOREGATE_OBSERVE: ${SCOREGATE_OBSERVE:-false}
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 90s

  audit:
    <<: *scoregate
    command: [audit, sink]
    environment:
      <<: *kafka
      SCOREGATE_DB: postgresql://scoregate@/scoregate?host=/var/run/postgresql
    volumes: ["postgres-socket:/var/run/postgresql"]
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}

  # Optional: it starts only with COMPOSE_PROFILES=archive.
  archive:
    <<: *scoregate
    profiles: [archive]
    command: [archive, sink]
    environment:
      <<: *kafka
      SCOREGATE_ARCHIVE: ${SCOREGATE_ARCHIVE:-/var/lib/scoregate/archive}
      SCOREGATE_EVENTS: ${SCOREGATE_EVENTS:-false}
    env_file:
      - {path: archive.env, required: false}  # S3's endpoint, region and credentials
    volumes: ["archive:/var/lib/scoregate"]

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 20s
      start_period: 90s

  # It has no network, and so no password: only the holder of its socket can reach it.
  postgres:
    # A new major version cannot open an existing volume, so the version never changes by itself.
    image: postgres:${POSTGRES_VERSION:-17}
    restart: unless-stopped
    network_mode: none
    environment:
      POSTGRES_USER: scoregate
      POSTGRES_HOST_AUTH_METHOD: trust
      # The image's default data directory differs between versions 17 and 18.
      PGDATA: /data
    volumes: ["postgres:/data", "postgres-socket:/var/run/postgresql"]
    healthcheck:
      # By TCP, which the temporary server of the first start does not answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=scoregate]
      interval: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  # Access is anonymous and read-only, and there is no account to log in to.
  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/scoregate.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  archive:
  kafka:
  postgres:
  postgres-socket:
  prometheus:
