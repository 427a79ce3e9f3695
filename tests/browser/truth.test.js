// Health, jobs and live pages say what is so.
import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, indicates, pathOf, press, sees, startSlowConsole } from "./harness.js";

test("the overview leads with the worst, though retries hide it, and links to it", async (t) => {
  const { page, weir, visit } = await startSlowConsole(t);
  const retries = { maxAttempts: 100, backoffSeconds: 600, maxBackoffSeconds: 600 };
  await weir.api("PUT", "admin/endpoints/billing/retry-policy", retries);
  await visit("/");
  await sees(page, "nothing needs attention");
  for (const session of ["a", "b", "c"]) await weir.fail(session, "The ledger is down");
  await weir.api("POST", "endpoints/billing/pause", { reason: "until the ledger is back" });
  await sees(page, "until the ledger is back");
  assert.match(
    await page.locator(".conditions li").first().textContent(),
    /3 messages have failed an attempt.*The ledger is down/,
  );
  await follow(page, "See the message");
  await sees(page, "Attempt 1 failed");
});

test("a job waits for its agent, says why, and ends as its messages do", async (t) => {
  const { page, weir, visit } = await startSlowConsole(t);
  for (const session of ["a", "b", "c"]) await weir.fail(session, "Timed out");
  await weir.api("POST", "endpoints/billing/pause");
  await visit(`/jobs/new?action=resubmit&group=${(await weir.api("GET", "failure-groups")).groups[0].id}`);
  await page.getByLabel("In-flight limit").fill("1");
  await page.getByLabel("Reason").fill("hope");
  await press(page, "Resubmit 3 messages");
  await sees(page, "has reached its limit of 1 message in flight");
  await sees(page, "Paused by");
  assert.deepEqual(await weir.sessionsWith("failed"), ["b", "c"]);
  await weir.api("POST", "endpoints/billing/resume");
  for (const error of ["Timed out", "No such item", "Timed out"]) await weir.settleNext(error);
  await sees(page, "2 failed again, 1 failed for another cause");
  await page.locator(".heading .badge.bad", { hasText: "Failed" }).waitFor();
  await page.locator("tr", { hasText: "No such item" }).getByRole("link", { name: "order.placed" }).click();
  await sees(page, "Attempt 2 failed");
});

test("a message's page follows a colleague's edit, ticket and a new error", async (t) => {
  const { page, weir, visit } = await startSlowConsole(t);
  const path = pathOf(await weir.fail("a", "Connection timed out", { note: "original" }));
  await weir.api("POST", `integration-intelligence/failures/${path}/classification`);
  await visit(`/messages/${path}`);
  await sees(page, "Retry may help");
  await weir.api("POST", `event/report/${path}`, { reported: true, ticketId: "OPS-1" });
  await weir.api("POST", `event/change/${path}`, { eventContent: { note: "edited" } });
  await weir.settleNext("KeyError: 'currency'");
  await sees(page, "Attempt 2 failed");
  assert.match(await page.locator("#payload pre").first().textContent(), /edited/);
  assert.equal(await page.getByText("Retry may help").count(), 0);
  assert.equal(await page.getByLabel("Ticket").inputValue(), "OPS-1");
});

for (const [list, badge] of Object.entries({ "/messages": "Skipped", "/messages?status=failed": "Left this list" })) {
  test(`a ticked row of ${list} stops saying Failed once it is skipped`, async (t) => {
    const { page, weir, visit } = await startSlowConsole(t);
    const ticked = await weir.fail("a", "boom");
    await weir.fail("b", "boom");
    await visit(list);
    await page.getByLabel("in a at").check();
    await weir.api("POST", `event/skip/${pathOf(ticked)}`);
    for (const width of [1280, 390]) {
      await page.setViewportSize({ width, height: 800 });
      await page.locator("tbody tr").last().locator(".badge:visible", { hasText: badge }).waitFor();
    }
  });
}

test("a key's first use shows without a reload", async (t) => {
  const { page, weir, visit } = await startSlowConsole(t);
  const { id, secret } = await weir.api("POST", "admin/keys", { endpointId: "mail" });
  await visit("/admin/agents/mail");
  await fetch(`${weir.url}/api/agent/catalog`, { headers: { authorization: `Bearer ${secret}` } });
  await page.locator(`#k${id} td:nth-child(2) time`).waitFor();
});

test("a page whose connection falls silent stops saying Live", async (t) => {
  const { page, visit } = await startSlowConsole(t);
  await page.clock.install();
  await visit("/");
  await page.clock.pauseAt(Date.now() + 10_000);
  await page.clock.fastForward(45_000);
  await indicates(page, "Reconnecting");
  await page.clock.resume();
  await indicates(page, /^Live/);
});
