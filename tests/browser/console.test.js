import assert from "node:assert/strict";
import { test } from "node:test";
import { findingsOn } from "./accessibility.js";
import { TYPE, follow, freePort, indicates, openBrowser, pathOf, press, sees, signIn, startWeir } from "./harness.js";

const MARKUP = `</textarea><img src=x onerror="document.title='broken'">`;

test("many messages failed overnight: a trial, then the rest", async (t) => {
  const [page, weir] = [await openBrowser(t), await startWeir(t)];
  for (let order = 0; order < 12; order++) await weir.fail(`order-${order}`, `Timed out after ${order} ms`);
  await signIn(page, `${weir.url}/failures`);
  await sees(page, "Retry may help");
  await follow(page, "Timed out after");
  await follow(page, "Resubmit all…");
  await page.getByLabel("Reason").fill("The ledger is back");
  await press(page, "Resubmit 12 messages");
  await sees(page, "Trying the first few");
  for (let order = 0; order < 12; order++) await weir.settleNext();
  await sees(page, "Every message has been dealt with");
});

test("where is order 18432: found by keyboard, explained, and edited as text", async (t) => {
  const [page, weir] = [await openBrowser(t), await startWeir(t)];
  await weir.fail(MARKUP, MARKUP, { note: MARKUP });
  await weir.publish(MARKUP, { order: 18432 });
  await signIn(page, weir.url);
  await indicates(page, "Live");
  await page.keyboard.type("/18432\n");
  await follow(page, TYPE);
  await page.locator(".notice", { hasText: "Deferred behind" }).getByRole("link").click();
  await sees(page, "failed it, with no retry left");
  assert.equal(await page.locator("main img").count(), 0);
  await follow(page, "Edit…");
  assert.deepEqual(JSON.parse(await page.getByLabel("Payload").inputValue()), { note: MARKUP });
  await page.getByLabel("Payload").fill("[]");
  await press(page, "Resubmit with changes");
  await sees(page, "does not match the schema");
  await page.getByLabel("Payload").fill('{"note": "fixed"}');
  await press(page, "Resubmit with changes");
  await sees(page, "Changed from the original");
  assert.equal((await weir.settleNext()).payload, '{"note": "fixed"}');
});

test("is everything healthy: answered without scripts", async (t) => {
  const [page, weir] = [await openBrowser(t, { javaScriptEnabled: false }), await startWeir(t)];
  await weir.fail("order-1", "boom");
  await signIn(page, weir.url);
  await page.locator(".conditions .badge", { hasText: "Failed" }).waitFor();
  await page.getByRole("img", { name: "Failed attempts over the last hour: 1" }).waitFor();
  await follow(page, "billing");
  await press(page, "Pause");
  await sees(page, "nothing is delivered");
});

test("connecting an agent ticks its checklist off live", async (t) => {
  const [page, weir] = [await openBrowser(t), await startWeir(t)];
  await signIn(page, `${weir.url}/admin/agents`);
  await page.getByLabel("Agent id").fill("mail");
  await press(page, "Create agent and key");
  const headers = {
    authorization: `Bearer ${await page.locator(".notice pre").textContent()}`,
    "content-type": "application/json",
  };
  await press(page, "Send a test event");
  const { coordinates } = await (await fetch(`${weir.url}/api/agent/receive`, { headers })).json();
  await fetch(`${weir.url}/api/agent/settle`, {
    method: "POST",
    headers,
    body: JSON.stringify({ coordinates, outcome: "complete" }),
  });
  await page.locator(".checklist .good").nth(3).waitFor();
});

test("no everyday page has an axe finding or overflows, in either theme or on a phone", async (t) => {
  const [page, weir] = [await openBrowser(t), await startWeir(t, { UiRateLimiting__Enabled: "false" })];
  const { eventId, messageId, sessionId } = (await weir.fail("order-1", "Timed out\n  at Ledger.post")).coordinates;
  await weir.publish("order-1");
  await weir.agent("publish", { eventTypeId: TYPE, payload: {}, delaySeconds: 600, originatingMessageId: messageId });
  await weir.agent("event-types", { eventTypeId: TYPE, version: 2, jsonSchema: { required: ["order"] } });
  await weir.api("PUT", `admin/event-types/${TYPE}/manual-publish`, { allowed: true });
  await signIn(page, `${weir.url}/failures`);
  const [group, message] = [await page.locator(".cause").getAttribute("href"), `/messages/${eventId}/${messageId}`];
  const paths = [
    "/",
    "/failures",
    "/jobs",
    group,
    `/jobs/new?action=resubmit&message=${messageId}`,
    "/messages",
    message,
    `${message}/edit`,
  ];
  paths.push(
    `/sessions?id=${sessionId}`,
    "/endpoints/billing",
    "/event-types",
    `/event-types/${TYPE}`,
    `/event-types/${TYPE}/publish`,
    "/jobs/new?action=replay&search=true&q=order-1",
    "/audit",
    "/account/login",
  );
  paths.push(
    "/admin/users",
    "/admin/agents",
    "/admin/agents/billing",
    "/admin/security",
    "/admin/mcp",
    "/admin/event-types",
    "/admin/configuration",
    "/account/profile",
  );
  assert.deepEqual(await findingsOn(page, weir.url, paths), []);
});

test("no page of an edit, a channel, a bridge, a hold or an invitation has an axe finding or overflows", async (t) => {
  const bridge = { Bridges__shop__Kind: "rabbitmq", Bridges__shop__Url: `amqp://127.0.0.1:${await freePort()}` };
  const [page, weir] = [await openBrowser(t), await startWeir(t, bridge)];
  const message = `/messages/${pathOf(await weir.fail("order-1", "Timed out"))}`;
  await weir.api("PUT", "admin/alert-channels/on-call", { kind: "webhook", url: `${weir.url}/nowhere` });
  await weir.api("PUT", "admin/bridges/shop/queues/orders_error", {});
  weir.run("hold");
  await signIn(page, `${weir.url}${message}/edit`);
  await page.getByLabel("Payload").fill('{"order": 1}');
  await press(page, "Resubmit with changes");
  await sees(page, "Resubmitted");
  const invitation = new URL(weir.run("user", "add", "new@example.com", "--role", "reader"));
  const paths = [
    `${message}/difference`,
    "/admin/alerts/channels/on-call",
    "/admin/bridges",
    "/admin/bridges/shop/queues/orders_error",
    "/admin/hold",
    "/api-reference",
    "/account/second-factor",
    invitation.pathname + invitation.search,
  ];
  assert.deepEqual(await findingsOn(page, weir.url, paths), []);
});
