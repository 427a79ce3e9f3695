# One container on SQLite, which serves https by itself. Set WEIR_HOST in .env to a name that leads here, and it gets a
# certificate from Let's Encrypt, whose terms you thereby accept. Without one, it is https://localhost, self-signed.
# Put your own settings in weir.env. Both files go beside this one.
name: weir
services:
  weir:
    image: weir
    build: { context: .., dockerfile: infra/Containerfile }
    restart: unless-stopped
    ports: ["443:8443", "80:8080"]
    env_file: [{ path: weir.env, required: false }]
    environment:
      # These describe the topology, so they are this file's, and override weir.env.
      Server__Listen: 0.0.0.0:8443
      Server__PublicUrl: https://${WEIR_HOST:-localhost}
      Server__Tls__Acme__Enabled: "true"
      Server__Tls__RedirectFrom: 0.0.0.0:8080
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
