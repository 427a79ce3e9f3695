# A bridge at work, to try and not to keep: a RabbitMQ in which twenty orders expire, and a Weir that recovers them.
# Weir prints a link that creates its first Owner. RabbitMQ's own console is at http://localhost:15672, as shop.
name: weir-rabbitmq
services:
  rabbitmq:
    image: rabbitmq:4-management
    environment: { RABBITMQ_DEFAULT_USER: shop, RABBITMQ_DEFAULT_PASS: only-for-trying }
    ports: ["127.0.0.1:15672:15672"]
  orders:
    image: curlimages/curl
    depends_on: [rabbitmq]
    entrypoint: [sh, /orders.sh, "http://rabbitmq:15672", "shop:only-for-trying"]
    volumes: ["./expiring-orders.sh:/orders.sh:ro"]
  weir:
    image: weir
    build: { context: .., dockerfile: infra/Containerfile }
    ports: ["127.0.0.1:8080:8080"]
    environment:
      Server__Listen: 0.0.0.0:8080
      Server__PublicUrl: http://localhost:8080
      Bridges__shop__Kind: rabbitmq
      Bridges__shop__Url: amqp://shop:only-for-trying@rabbitmq
      Bridges__shop__Queue: orders-dead
      Bridges__shop__QuietSeconds: "5"
    cpus: 0.25
    mem_limit: 512m
