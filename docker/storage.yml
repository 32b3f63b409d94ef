# Adds an S3 server as the worker's shared storage: docker compose -f docker-compose.yml -f docker/storage.yml up
x-login: &login
  AWS_ACCESS_KEY_ID: slipway
  AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:-slipway-storage}

services:
  storage:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -ip=storage -ip.bind=0.0.0.0 -s3 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *login
    volumes:
      - storage:/data
    healthcheck:
      test: [CMD, wget, --quiet, --spider, 'http://127.0.0.1:8333/healthz']
      interval: 2s
      retries: 60

  bucket:
    image: *seaweedfs
    depends_on:
      storage: { condition: service_healthy }
    entrypoint: [sh, -c, "echo 's3.bucket.create -name slipway' | weed shell -master=storage:9333"]

  worker:
    depends_on:
      bucket: { condition: service_completed_successfully }
    environment: *login
    volumes:
      - ./docker/config-with-storage.yaml:/var/lib/slipway/config.yaml:ro

volumes:
  storage:
