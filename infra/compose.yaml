# A team's Prefect server on PostgreSQL, and a worker for one project. See docs/guides/team.md.
name: research

x-harness: &harness
  image: research-harness
  build:
    context: ..
    dockerfile: infra/Dockerfile
  restart: unless-stopped

services:
  database:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?Set it in infra/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, prefect]
      interval: 2s
      retries: 60

  server:
    <<: *harness
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${DATABASE_PASSWORD}@database/prefect
      PREFECT_SERVER_API_AUTH_STRING: research:${PREFECT_PASSWORD:?Set it in infra/.env}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:${PORT:-4200}
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE: "300"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL: "1"
      PREFECT_UI_API_URL: /api
    ports:
      # Whoever reaches the server can run code on the worker. Put a proxy with TLS in front to share it.
      - 127.0.0.1:${PORT:-4200}:4200
    depends_on:
      database:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 3s
      retries: 60

  worker:
    <<: *harness
    command: [research, serve, --sandbox, docker, --cron, "${CRON:-0 2 * * *}", --timezone, "${TIMEZONE:-UTC}"]
    init: true
    hostname: worker
    working_dir: ${PROJECT:?Set it in infra/.env to the project's absolute path}
    environment:
      PREFECT_API_URL: http://server:4200/api
      PREFECT_API_AUTH_STRING: research:${PREFECT_PASSWORD}
      RESEARCH_HOME: /state
    volumes:
      # Sandboxes are containers beside this one, so the project has the same path here as on the host.
      - ${PROJECT}:${PROJECT}
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - state:/state
    depends_on:
      server:
        condition: service_healthy

volumes:
  database:
  state:
