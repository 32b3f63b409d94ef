# Temporal on PostgreSQL, its UI, and a Slipway worker. Every port is published on loopback only.
name: slipway

x-database: &database
  DB: postgres12
  DB_PORT: '5432'
  POSTGRES_SEEDS: postgres
  POSTGRES_USER: temporal
  POSTGRES_PWD: &password ${POSTGRES_PASSWORD:-temporal}

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 60

  schema:
    image: &admin-tools temporalio/admin-tools:1.31.0
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      <<: *database
      SQL_PASSWORD: *password
    volumes:
      - ./docker:/scripts:ro
    entrypoint: [sh, /scripts/schema.sh]

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      schema: { condition: service_completed_successfully }
    environment:
      <<: *database
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/slipway.yaml
    volumes:
      - ./docker/temporal.yaml:/etc/temporal/slipway.yaml:ro
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, localhost, '7233']
      interval: 2s
      retries: 60

  namespace:
    image: *admin-tools
    restart: on-failure:20
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint:
      - sh
      - -c
      - >-
        temporal operator namespace describe --namespace default ||
        temporal operator namespace create --namespace default --retention 2160h

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:8233:8080

  worker:
    build: .
    init: true
    restart: unless-stopped
    depends_on:
      namespace: { condition: service_completed_successfully }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      SLIPWAY_UI_URL: http://127.0.0.1:8233
    volumes:
      - slipway:/var/lib/slipway
      - ./docker/config.yaml:/var/lib/slipway/config.yaml:ro
    ports:
      - 127.0.0.1:7234:7234

volumes:
  postgres:
  slipway:
