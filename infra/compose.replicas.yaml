# A TLS proxy, two replicas and PostgreSQL. Set WEIR_HOST and POSTGRES_PASSWORD (letters and digits, since it goes
# into a URL) in .env, and put your own settings in weir.env, both beside this file.
name: weir
services:
  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      WEIR_HOST: ${WEIR_HOST:?set WEIR_HOST to the public host name}
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
  weir:
    image: weir
    build: { context: .., dockerfile: infra/Containerfile }
    restart: unless-stopped
    deploy: { replicas: 2 }
    depends_on:
      postgres: { condition: service_healthy }
    env_file: [{ path: weir.env, required: false }]
    environment:
      # These describe the topology, so they are this file's, and override weir.env.
      # No port is published, so only the proxy can reach a replica.
      RateLimiting__TrustForwardedForHeader: "true"
      Server__PublicUrl: https://${WEIR_HOST}
      Database__Url: postgres://weir:${POSTGRES_PASSWORD}@postgres/weir
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    cpus: 0.25
    mem_limit: 512m
    stop_grace_period: 15s
    logging: { driver: local }
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: weir
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    healthcheck: { test: [CMD, pg_isready, -h, 127.0.0.1, -U, weir], interval: 5s, retries: 20 }
    volumes: ["postgres:/var/lib/postgresql/data"]
volumes:
  certificates:
  postgres:
