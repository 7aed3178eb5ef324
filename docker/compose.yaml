# Set PICTURES, CLICKSIGHT_API_KEY and QDRANT_API_KEY, in the environment or in docker/.env. See docs/operating.md.
name: clicksight

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits:
    nofile: { soft: 65535, hard: 65535 }

x-clicksight: &clicksight
  <<: *confined
  volumes:
    - data:/data
    - ${PICTURES:?set it to the folder of pictures}:/pictures:ro
  environment:
    CLICKSIGHT_API_KEY: ${CLICKSIGHT_API_KEY:?set it to a long secret}
    CLICKSIGHT_ADMIN_KEY: ${CLICKSIGHT_ADMIN_KEY:-}
    QDRANT_API_KEY: &qdrant-key ${QDRANT_API_KEY:?set it to a long secret}

x-job: &job
  <<: *clicksight
  build: { context: .., dockerfile: docker/Dockerfile, target: rebuild }
  depends_on:
    qdrant: { condition: service_healthy }

services:
  qdrant:
    <<: *confined
    image: qdrant/qdrant:v1.19.0-unprivileged
    restart: unless-stopped
    volumes: ["vectors:/qdrant/storage"]
    environment:
      QDRANT__SERVICE__API_KEY: *qdrant-key
      QDRANT__TELEMETRY_DISABLED: "true"
    healthcheck:
      test: ["CMD", "bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/6333"]
      interval: 5s
      retries: 24

  # Runs before the server starts, and prepares the backbone for it. Add --catalog /pictures/catalog.csv here.
  index:
    <<: *job
    command: ["index", "/pictures", "--qdrant", "http://qdrant:6333"]

  server:
    <<: *clicksight
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: server
      args:
        EXTRAS: qdrant # add any of formats, japanese, keywords and s3, with commas between
    command: ["serve", "--host", "0.0.0.0"] # add --field and --allow-host here
    restart: unless-stopped
    stop_grace_period: 15s
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      index: { condition: service_completed_successfully }

  # The nightly job: docker compose run --rm rebuild
  rebuild:
    <<: *job
    profiles: [nightly]
    entrypoint: ["sh", "-c", "clicksight index && clicksight train"]
    command: []

volumes:
  data:
  vectors:
