# Readroom as separate services. Any worker can be scaled: docker compose up --scale segmentation=4
name: readroom

x-readroom: &readroom
  image: &image readroom:0.1.0
  pull_policy: never  # the `image` service builds it
  restart: unless-stopped
  init: true
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # which rotates
  environment:
    # The database's and the store's URLs hold passwords, and come from the `secrets` volume.
    READROOM_BROKER_URL: redis://redis:6379/0
    READROOM_CONFIG: /etc/readroom/readroom.toml
    READROOM_HOST: 0.0.0.0
    READROOM_PROBE_PORT: "8081"
    TZ: ${TZ:-UTC}  # the scanners' zone, in which results are dated where the images state none
    # These overrule the settings file, unless they are empty.
    READROOM_ALLOWED_CALLERS: ${READROOM_ALLOWED_CALLERS:-}
    READROOM_SEND_TO: ${READROOM_SEND_TO:-}
    READROOM_API_TOKEN: ${READROOM_API_TOKEN:-}
  volumes:
    - &secrets secrets:/run/secrets/readroom:ro
    - &settings ${READROOM_SETTINGS_DIR:-./deploy/settings}:/etc/readroom:ro
  healthcheck:
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8081); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
    interval: 10s
    start_period: 3m
  depends_on:
    image: {condition: service_completed_successfully}
    secrets: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
    postgres: {condition: service_healthy}
    s3: {condition: service_started}

services:
  dicom:  # one container can hold a published port, so this ingestion worker is kept apart from those that scale
    <<: *readroom
    command: [readroom, run, ingestion]
    ports: ["${READROOM_PUBLISH_ON:-127.0.0.1}:11112:11112"]
  ingestion:
    <<: *readroom
    command: [readroom, run, ingestion]
  preprocessing:
    <<: *readroom
    command: [readroom, run, preprocessing]
  segmentation:
    <<: *readroom
    command: [readroom, run, segmentation]
  clustering:
    <<: *readroom
    command: [readroom, run, clustering]
  classification:
    <<: *readroom
    command: [readroom, run, classification]
  reporting:
    <<: *readroom
    command: [readroom, run, reporting]
  web:
    <<: *readroom
    command: [readroom, run, web]
    ports: ["${READROOM_PUBLISH_ON:-127.0.0.1}:8080:8080"]
    volumes: [*secrets, *settings, "web:/home/readroom/readroom-data"]  # the last keeps its certificate

  image:  # the only one that builds, since Docker rejects several builds of one tag at once
    image: *image
    build:
      context: .
      dockerfile: deploy/Dockerfile
    pull_policy: build
    command: ["true"]
    network_mode: none

  secrets:
    image: postgres:17.6
    entrypoint: [sh, /make-secrets.sh, /secrets]
    volumes:
      - ./deploy/make-secrets.sh:/make-secrets.sh:ro
      - secrets:/secrets

  redis:
    image: redis:8.2.1
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s, retries: 30}

  postgres:
    image: postgres:17.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: readroom
      POSTGRES_PASSWORD_FILE: /secrets/postgres-password
    volumes:
      - secrets:/secrets:ro
      - postgres:/var/lib/postgresql/data
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck: {test: [CMD, pg_isready, --host, 127.0.0.1, --username, readroom], interval: 2s, retries: 30}

  s3:
    # A maintained fork of MinIO, whose own images are no longer published.
    image: ${READROOM_S3_IMAGE:-pgsty/silo:RELEASE.2026-08-06T00-00-00Z}
    restart: unless-stopped
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: readroom
      MINIO_ROOT_PASSWORD_FILE: /secrets/s3-password
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes:
      - secrets:/secrets:ro
      - s3:/data
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck: {test: [CMD, mc, ready, local], interval: 10s, timeout: 5s}

networks:
  default:
    ipam:
      config: [{subnet: 172.29.87.0/24, gateway: 172.29.87.1}]  # fixed, since the settings' allow-list names it

volumes:
  web:
  secrets:
  redis:
  postgres:
  s3:
