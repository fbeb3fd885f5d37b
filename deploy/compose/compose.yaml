# A whole cluster on one machine, to try idem on. Temporal has no login here and
# the passwords are public, so every port is on loopback.
name: idem

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: idem
  AWS_SECRET_ACCESS_KEY: ${IDEM_S3_SECRET:-idem-example}

x-idem: &idem
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    <<: *s3-keys
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    TEMPORAL_ADDRESS: temporal:7233
  volumes:
    - ./pipelines:/etc/idem/pipelines:ro
    # Each container gets its own, on disk: a tmpfs would count as memory.
    - /var/cache/idem
    - /tmp
  working_dir: /etc/idem/pipelines
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-patience: &patience
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 2m

services:
  worker:
    <<: *idem
    command: [worker, /etc/idem/pipelines, --http, ":9090", --drain-timeout, 60s, --max-transforms, "2"]
    # The drain, and time to tidy up after what outlasts it.
    stop_grace_period: 90s
    restart: unless-stopped
    deploy:
      replicas: 3
      resources:
        limits:
          memory: 4g
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9090/readyz"]
    depends_on:
      namespace: {condition: service_completed_successfully}
      seed: {condition: service_completed_successfully}

  # The command line: docker compose run --rm idem status orders.yaml
  idem:
    <<: *idem
    profiles: [cli]
    command: [--help]

  seed:
    <<: *idem
    entrypoint: [sh, /seed.sh]
    command: []
    volumes:
      - ./seed.sh:/seed.sh:ro
    depends_on:
      s3: {condition: service_healthy}

  s3:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      # Only the S3 gateway asks for keys, so the other parts stay inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -volume.max=0
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=128
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    restart: unless-stopped
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &postgres-password ${IDEM_POSTGRES_PASSWORD:-idem-example}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      <<: *patience
      # Over TCP, since the image's first start runs a passing server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]

  schema:
    image: &admin-tools temporalio/admin-tools:1.31.0
    entrypoint: [sh, /schema.sh]
    command: [/etc/temporal/schema/postgresql/v12]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *postgres-password
    volumes: ["./schema.sh:/schema.sh:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *postgres-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    ports: ["127.0.0.1:7233:7233"]
    volumes: ["./dynamic.yaml:/etc/temporal/dynamic.yaml:ro"]
    restart: unless-stopped
    healthcheck:
      <<: *patience
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      schema: {condition: service_completed_successfully}

  namespace:
    image: *admin-tools
    entrypoint: [sh, /namespace.sh]
    command: []
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    volumes: ["./namespace.sh:/namespace.sh:ro"]
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    restart: unless-stopped
    depends_on:
      temporal: {condition: service_healthy}

volumes:
  postgres:
  s3:
