// The first five minutes.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { findingsOn } from "./accessibility.js";
import { WEIR, follow, freePort, openBrowser, press, sees, signIn } from "./harness.js";

async function startDemo(t) {
  const listen = `127.0.0.1:${await freePort()}`;
  const env = { Server__Listen: listen };
  const server = spawn(WEIR, ["demo"], { env, stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(server, "exit");
  t.signal.addEventListener("abort", () => server.kill());
  t.after(() => server.kill() && exited);
  const printed = [];
  for await (const line of createInterface(server.stdout)) {
    printed.push(line.trim());
    if (line.includes("Password:")) return { url: `http://${listen}`, password: line.split(" ").at(-1), printed };
  }
  throw new Error("The demo has exited.");
}

/** Tabs to it, and presses Enter. */
async function reach(page, target) {
  await target.waitFor();
  for (let presses = 0; !(await target.evaluate((it) => it === document.activeElement)); presses++) {
    assert.ok(presses < 60, `${target} is not within 60 presses of Tab`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

test("the demo", async (t) => {
  const [page, { url, password, printed }] = [await openBrowser(t), await startDemo(t)];
  const link = (name) => page.getByRole("link", { name }).first();
  const button = (name) => page.getByRole("button", { name }).first();
  await signIn(page, url, password, "demo@example.com");
  await sees(page, "need attention");

  await t.test("has printed its progress while it prepared", () => {
    const hours = printed.filter((line) => line.endsWith(" of 24 hours")).map((line) => parseInt(line));
    assert.deepEqual(hours, [3, 6, 9, 12, 15, 18, 21, 23, 24]);
  });

  await t.test("has no axe finding and no overflow on the pages of an incident or a team", async () => {
    const paths = [
      "/alerts",
      "/flow",
      "/flow?endpoint=erp",
      "/failures/resolved",
      "/failures/automatic",
      "/endpoints/shipping",
      "/endpoints",
      "/admin/storage",
    ];
    paths.push("/admin/teams", "/admin/teams/logistics", "/admin/event-types/order.placed/sensitive");
    await page.goto(`${url}/failures`);
    for (const start of ["/proposals/", "/failures/", "/jobs/"]) {
      const first = page.locator(`main a[href^="${start}"]:not([href$=resolved], [href$=automatic])`).first();
      paths.push(await first.getAttribute("href"));
    }
    for (const [list, link] of [
      [paths.at(-2), 'a[href*="/notes/"]'],
      [paths.at(-2), 'a[href*="/failures/"][href*="/messages"]'],
      ["/admin/users", 'a[href^="/admin/users/"]'],
    ]) {
      await page.goto(url + list);
      paths.push(await page.locator(link).first().getAttribute("href"));
    }
    await page.goto(`${url}/admin/alerts`);
    paths.push("/admin/alerts", await page.locator('a[href^="/admin/alerts/rules/"]').first().getAttribute("href"));
    assert.deepEqual(await findingsOn(page, url, paths), []);
  });

  await t.test("has an incident that is solved by keyboard alone", async () => {
    await page.setViewportSize({ width: 1280, height: 800 });
    await page.goto(url);
    await reach(page, link("unanswered alerts"));
    await reach(page, link("Failures are back at erp"));
    await sees(page, "Stopped the report, and the ledger answers again");
    await reach(page, link("Review"));
    await reach(page, button(/^Resubmit \d+ messages/));
    await sees(page, "Every message has been dealt with");
  });

  await t.test("has attacked itself, and the throttled address can be blocked", async () => {
    await page.goto(`${url}/admin/security`);
    await page.locator("tr", { hasText: "finance@example.com" }).getByRole("button", { name: "Unlock" }).waitFor();
    await page.locator("tr", { hasText: "127.0.0.66" }).getByRole("button", { name: "Block" }).click();
    await sees(page, "127.0.0.66/32");
    assert.deepEqual(await findingsOn(page, url, ["/admin/security", "/audit"]), []);
  });

  await t.test("has a masked field, which its Owner may reveal", async () => {
    await page.goto(`${url}/messages?q=CreditLimitException`);
    await follow(page, "order.placed");
    await sees(page, "[masked]");
    await page.getByLabel("Why you need to see them").fill("To call the customer");
    await press(page, "Reveal masked values");
    await sees(page, /buyer\d+@example.com/);
  });
});
