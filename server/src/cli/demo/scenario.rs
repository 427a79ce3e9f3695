//! What the demo's agents do. An order's fate follows from its number, so each cause recurs believably:
//! outages pass, and a resubmit cures them; bad data fails until it is edited or skipped.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use weir_agent::{Agent, Client, Error, Event, Failure, Message, Retry};

const FIRST_ORDER: u64 = 18_300;
/// Placed at once, so that there is something to look at from the start.
const OPENING_ORDERS: u64 = 180;
const LAST_ORDER: u64 = 100_000;
const TYPES: [(&str, &[&str]); 5] = [
    ("order.placed", &["orderId", "customerId", "lines", "total"]),
    ("payment.captured", &["orderId", "total"]),
    ("invoice.booked", &["orderId", "invoiceId"]),
    ("parcel.shipped", &["orderId", "trackingId"]),
    ("review.requested", &["orderId"]),
];
const GOODS: [Product; 4] = [
    Product { sku: "LMP-204", name: "Desk lamp", price: 49 },
    Product { sku: "CHR-118", name: "Oak chair", price: 189 },
    Product { sku: "RUG-377", name: "Wool rug", price: 240 },
    Product { sku: "MUG-031", name: "Stoneware mug", price: 14 },
];

struct Product {
    sku: &'static str,
    name: &'static str,
    price: u64,
}

pub async fn shop(client: Client) -> Result<(), Error> {
    for (event_type, required) in TYPES {
        let properties = json!({"orderId": {"type": "integer"}, "total": {"type": "number", "minimum": 0}, "lines": {"type": "array"}});
        let schema = json!({"type": "object", "required": required, "properties": properties});
        client.define(event_type, &schema, Some("$.orderId")).await?;
    }
    // The shop has begun to say where an order came from, but not all of its servers do yet.
    let with_channel = json!({
        "type": "object",
        "required": ["orderId", "customerId", "lines", "total", "channel"],
        "properties": {"orderId": {"type": "integer"}, "total": {"type": "number", "minimum": 0}, "lines": {"type": "array"}, "channel": {"enum": ["web", "app"]}, "email": {"type": "string", "x-sensitive": true}},
    });
    client.define_version("order.placed", 2, &with_channel, None).await?;
    for order in FIRST_ORDER..LAST_ORDER {
        let Product { sku, name, price } = GOODS[order as usize % GOODS.len()];
        let quantity = 1 + order % 3;
        let sku = if order % 23 == 9 { format!("OLD-{}", order % 900) } else { sku.into() };
        let customer = format!("C-{}", 4_000 + order * 7 % 900);
        let postcode = (order % 41 != 5).then(|| (10_115 + order % 800).to_string());
        let lines = json!([{"sku": sku, "name": name, "quantity": quantity}]);
        let total = if order % 53 == 7 { 12_400 } else { price * quantity };
        let mut placed = json!({"orderId": order, "customerId": customer, "email": format!("{}@example.com", customer.to_lowercase().replace("c-", "buyer")), "lines": lines, "total": total, "currency": "EUR"});
        if order % 4 > 0 {
            placed["channel"] = json!("web");
        }
        let chain = format!("order-{order}");
        client.publish(Event::new("order.placed", &placed)?.correlation_id(&chain)).await?;
        let captured = json!({"orderId": order, "total": total, "postcode": postcode});
        client.publish(Event::new("payment.captured", &captured)?.correlation_id(&chain)).await?;
        if order >= FIRST_ORDER + OPENING_ORDERS {
            sleep(Duration::from_millis(fastrand::u64(400..2_400))).await;
        }
    }
    Ok(())
}

async fn work_on(message: &Message) -> Result<(u64, Value), Failure> {
    sleep(Duration::from_millis(fastrand::u64(10..90))).await;
    let body: Value = message.json()?;
    Ok((body["orderId"].as_u64().unwrap_or_default(), body))
}

pub fn erp(client: Client) -> Agent {
    let book_order = |message: Message| async move {
        let (order, body) = work_on(&message).await?;
        let sku = body["lines"][0]["sku"].as_str().unwrap_or_default();
        if order % 40 < 5 && message.attempt == 1 {
            let text = format!(
                "System.Net.Http.HttpRequestException: Connection timed out after {} ms (erp-db-{}.internal:1433)\n   \
                 at Erp.Ledger.Client.PostAsync(Order order) in /src/Ledger/Client.cs:line 88\n   \
                 at Erp.Handlers.OrderPlaced.Handle(Message message) in /src/Handlers/OrderPlaced.cs:line 31",
                30_000 + order % 97,
                1 + order % 3
            );
            return Err(Failure::new("HttpRequestException", text));
        }
        if sku.starts_with("OLD") {
            return Err(Failure::new(
                "ItemNotFoundException",
                format!("Item '{sku}' was not found in the product master for order {order}."),
            ));
        }
        if body["total"].as_u64() > Some(10_000) {
            return Err(Failure::new(
                "CreditLimitException",
                format!(
                    "Order {order} of {} EUR exceeds the credit limit of customer {} ({}).",
                    body["total"],
                    body["customerId"],
                    body["email"].as_str().unwrap_or_default()
                ),
            )
            .fingerprint("Over the credit limit"));
        }
        Ok(())
    };
    let book_invoice = |message: Message| async move {
        let (order, body) = work_on(&message).await?;
        let invoice =
            json!({"orderId": order, "invoiceId": format!("INV-{}", order + 70_000), "postcode": body["postcode"]});
        Ok(vec![Event::new("invoice.booked", &invoice)?])
    };
    Agent::new(client).concurrency(3).on("order.placed", book_order).on_publishing("payment.captured", book_invoice)
}

pub fn shipping(client: Client) -> Agent {
    Agent::new(client).concurrency(2).on_publishing("invoice.booked", |message| async move {
            let (order, body) = work_on(&message).await?;
            // The carrier limits its rate.
            if fastrand::u8(..40) == 0 {
                return Err(Retry(Duration::from_secs(5)).into());
            }
            if body["postcode"].is_null() {
                let text = "Traceback (most recent call last):\n  File \"/app/shipping/labels.py\", line 54, in make_label\n    \
                    zone = zones[invoice.postcode.strip()]\nAttributeError: 'NoneType' object has no attribute 'strip'";
                return Err(Failure::new("AttributeError", text));
            }
            if order % 29 == 11 && message.attempt == 1 {
                return Err(Failure::new("HTTPError", format!("401 Client Error: Unauthorized for url: https://carrier.example.com/v2/labels/{order}")));
            }
            let parcel = json!({"orderId": order, "trackingId": format!("JD{}", order * 7_919)});
            let review = Event::new("review.requested", &json!({"orderId": order}))?.delay(Duration::from_secs(3_600));
            Ok(vec![Event::new("parcel.shipped", &parcel)?, review])
    })
}

/// Its endpoint has a retry policy, so its failures cure themselves.
pub fn mail(client: Client) -> Agent {
    let send = |message: Message| async move {
        let (order, _) = work_on(&message).await?;
        let is_refused = order % 17 == 3 && message.attempt == 1;
        if is_refused {
            Err(Failure::new("Error", format!("connect ECONNREFUSED 192.0.2.{}:587", order % 200)))
        } else {
            Ok(())
        }
    };
    Agent::new(client).concurrency(2).on("order.placed", send).on("parcel.*", send).on("review.requested", send)
}
