#!/bin/sh
# Declares a queue and its dead-letter queue through RabbitMQ's HTTP API, and publishes orders that expire at once.
# Usage: expiring-orders.sh URL USER:PASSWORD
set -eu
api() {
    curl --silent --show-error --fail --retry 30 --retry-delay 2 --retry-all-errors --output /dev/null \
        --user "$login" --header 'content-type: application/json' --request "$1" "$url/api/$2" --data "$3"
}
url=$1
login=$2

api PUT queues/%2f/orders-dead '{"durable": true}'
api PUT queues/%2f/orders '{"durable": true, "arguments": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders-dead"}}'
for order in $(seq 1001 1020); do
    api POST exchanges/%2f/amq.default/publish '{"routing_key": "orders", "payload_encoding": "string",
        "payload": "{\"orderId\": '"$order"'}", "properties": {"type": "order.placed", "expiration": "0", "delivery_mode": 2}}'
done
