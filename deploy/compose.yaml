# A server under load, with PostgreSQL, Prometheus and Grafana. See docs/deploying.md.
# `--profile gateways` puts two gateways in front of the server, and needs HORDEGRID_KEY.
name: hordegrid

x-hordegrid: &hordegrid
  build: { context: .., dockerfile: deploy/Dockerfile, args: { EXTRAS: "[postgres]" } }
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *hordegrid
    environment:
      HORDEGRID_ADMIN_TOKEN: &admin-token ${HORDEGRID_ADMIN_TOKEN:?set it to a secret}
      HORDEGRID_KEY: &key ${HORDEGRID_KEY:-}
      HORDEGRID_SCENARIO: ${HORDEGRID_SCENARIO:-battlefield}
      HORDEGRID_PUBLIC_ADDRESS: ${HORDEGRID_PUBLIC_ADDRESS:-server:40000}
      HORDEGRID_SNAPSHOT: /data/${HORDEGRID_SCENARIO:-battlefield}.snapshot
      HORDEGRID_DATABASE: postgresql://hordegrid@postgres/hordegrid
      PGPASSWORD: &database-password ${POSTGRES_PASSWORD:?set it to a secret}
    depends_on:
      postgres: { condition: service_healthy }
    ports: ["40000:40000/udp", "127.0.0.1:8080:8080"]
    volumes: ["world:/data"]
    stop_grace_period: 30s
    restart: unless-stopped

  gateway-1: &gateway
    <<: *hordegrid
    profiles: [gateways]
    command: [gateway, "http://server:8080"]
    environment: &gateway-environment
      HORDEGRID_ADMIN_TOKEN: *admin-token
      HORDEGRID_KEY: *key
      HORDEGRID_HTTP_PORT: "8080" # for the image's health check
      HORDEGRID_PORT: "40001"
      HORDEGRID_PUBLIC_ADDRESS: ${GATEWAY_HOST:-gateway-1}:40001
    depends_on: [server]
    ports: ["40001:40001/udp"]
    stop_grace_period: 30s
    restart: unless-stopped

  gateway-2:
    <<: *gateway
    environment:
      <<: *gateway-environment
      HORDEGRID_PORT: "40002"
      HORDEGRID_PUBLIC_ADDRESS: ${GATEWAY_HOST:-gateway-2}:40002
    ports: ["40002:40002/udp"]

  postgres:
    image: postgres:17.6
    environment:
      POSTGRES_USER: hordegrid
      POSTGRES_PASSWORD: *database-password
    healthcheck:
      # Over TCP, because the image first runs a temporary server on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hordegrid]
      interval: 2s
      retries: 30
    volumes: ["players:/var/lib/postgresql/data"]
    restart: unless-stopped

  swarm:
    <<: *hordegrid
    command:
      - swarm
      - http://server:8080
      - --clients=${SWARM_CLIENTS:-200}
      - --duration=${SWARM_DURATION:-10m}
    environment:
      HORDEGRID_ADMIN_TOKEN: *admin-token
    healthcheck: { disable: true }
    depends_on:
      server: { condition: service_healthy }
      # A bot that joined before the gateways were attached would stay on the server itself.
      gateway-1: { condition: service_healthy, required: false }
      gateway-2: { condition: service_healthy, required: false }

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [admin-token]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "metrics:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a secret}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hordegrid.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/hordegrid.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/hordegrid.json:ro
    depends_on: [prometheus]
    restart: unless-stopped

secrets:
  admin-token: { environment: HORDEGRID_ADMIN_TOKEN }

volumes:
  world:
  players:
  metrics:
