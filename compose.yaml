# CHECKPOINTS=/path/to/runs docker compose up --build
# Prefect's UI is then at http://127.0.0.1:4200.
x-image: &image
  image: ckptdiff
  build: .
  restart: unless-stopped

services:
  prefect:
    <<: *image
    entrypoint: [prefect, server, start, --host, 0.0.0.0]
    command: []
    environment:
      PREFECT_HOME: /store/prefect
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/ui
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/store"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 30

  scan:
    <<: *image
    command: [flow, serve, /checkpoints, --cron, "${CRON:-0 3 * * *}"]
    environment:
      PREFECT_API_URL: http://prefect:4200/api
    volumes: ["${CHECKPOINTS:?set CHECKPOINTS to the folder that holds your runs}:/checkpoints:ro", "store:/store"]
    depends_on:
      prefect: { condition: service_healthy }

volumes:
  prefect:
  store:
