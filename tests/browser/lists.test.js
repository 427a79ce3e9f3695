// Filters, paging, small screens and the snippets.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { TYPE, follow, pathOf, press, sees, startSlowConsole } from "./harness.js";

test("time filters are local, and include their last minute", async (t) => {
  const { page, weir, visit } = await startSlowConsole(t, { browser: { timezoneId: "Asia/Kathmandu" } });
  await weir.publish("a");
  const { messages } = await weir.api("POST", "messages/search");
  const local = new Date(Date.parse(messages[0].enqueuedTimeUtc) + 345 * 60_000).toISOString().slice(0, 16);
  await visit("/messages");
  for (const label of ["From", "To"]) await page.getByLabel(label, { exact: true }).fill(local);
  await press(page, "Filter");
  await sees(page, "Clear filters");
  assert.equal(await page.locator("tbody tr").count(), 1);
  assert.equal(await page.getByLabel("To", { exact: true }).inputValue(), local);
});

test("ticks add up across pages", async (t) => {
  const { page, weir, visit } = await startSlowConsole(t);
  await weir.agent("publish-batch", { events: Array(60).fill({ eventTypeId: TYPE, payload: {} }) });
  await visit("/messages?status=pending");
  await page.getByLabel("Tick all on this page").check();
  await follow(page, "Next page");
  await sees(page, "Page 2 · 60 messages");
  await page.locator("tbody input").first().check();
  await follow(page, "Previous page");
  await sees(page, "51 ticked, 1 of them not on this page");
  await press(page, "Skip ticked…");
  await sees(page, "Skip 51 messages");
});

test("a search keeps the filters", async (t) => {
  const { page, weir, visit } = await startSlowConsole(t);
  await weir.fail("a", "boom", { colour: "teal" });
  await weir.publish("b", { colour: "teal" });
  await visit("/messages?status=failed&last=60");
  await page.keyboard.type("/teal\n");
  await sees(page, "With “teal”");
  assert.equal(await page.locator("tbody tr").count(), 1);
  assert.equal(await page.getByLabel("Time").inputValue(), "60");
});

test("long ids and tickets fit a phone and a desk, and rows name their endpoint", async (t) => {
  const { page, weir, visit } = await startSlowConsole(t);
  const long = "w".repeat(190);
  await weir.api("POST", "admin/keys", { endpointId: long, subscriptions: [TYPE, long], eventTypes: [long] });
  const path = pathOf(await weir.fail(long, long));
  await weir.api("POST", `event/report/${path}`, { reported: true, ticketId: `https://${long}` });
  await weir.api("POST", `endpoints/${long}/pause`, { reason: long });
  const paths = ["/", "/failures", "/messages", `/messages/${path}`, `/sessions?id=${long}`, "/audit", "/event-types"];
  const overflowing = [];
  for (const path of [...paths, `/endpoints/${long}`, "/admin/agents", `/admin/agents/${long}`]) {
    await visit(path);
    for (const width of [1280, 390]) {
      await page.setViewportSize({ width, height: 800 });
      const overflows = (boxes) => boxes.some((box) => box.scrollWidth > box.clientWidth);
      if (await page.locator("html, .panel, .table").evaluateAll(overflows))
        overflowing.push(`${path.slice(0, 24)} ${width}`);
    }
  }
  assert.deepEqual(overflowing, []);
  await visit("/messages");
  await page.locator("tbody").getByText("billing").locator("visible=true").waitFor();
});

test("the shell snippet completes the test event, and the key stays on the page", async (t) => {
  const { page, visit } = await startSlowConsole(t);
  await visit("/admin/agents");
  await page.getByLabel("Agent id").fill("mail");
  await press(page, "Create agent and key");
  await press(page, "Send a test event");
  await sees(page, "A test event has been sent");
  execFileSync("sh", ["-c", await page.locator("pre", { hasText: "curl" }).textContent()], {
    env: { PATH: process.env.PATH },
  });
  await page.locator(".checklist .good").nth(3).waitFor();
});

test("a refused sign-in is a page that says how long to wait", async (t) => {
  const { page, visit } = await startSlowConsole(t, { settings: { RateLimiting__Login__PermitLimit: "1" } });
  await visit("/account/login");
  await page.getByLabel("Email").fill("someone@example.com");
  await page.getByLabel("Password").fill("wrong");
  await press(page, "Sign in");
  await page.getByRole("heading", { name: "Wait a moment" }).waitFor();
  await sees(page, /Try again in \d+ s/);
});
