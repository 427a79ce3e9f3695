# One container on SQLite. Put your own settings in weir.env, beside this file.
name: weir
services:
  weir:
    image: weir
    build: { context: .., dockerfile: infra/Containerfile }
    restart: unless-stopped
    ports: ["8080:8080"]
    env_file: [{ path: weir.env, required: false }]
    environment:
      # It describes the topology, so it is this file's, and overrides weir.env.
      RateLimiting__TrustForwardedForHeader: "false"
    volumes: ["data:/data"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    cpus: 0.25
    mem_limit: 512m
    stop_grace_period: 15s
    logging: { driver: local }
volumes:
  data:
