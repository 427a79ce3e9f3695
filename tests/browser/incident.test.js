// From an alert to the summary.
import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, indicates, openBrowser, press, sees, signIn, startWeir } from "./harness.js";

test("an alert appears live, leads to its group, and the summary that is copied has the note", async (t) => {
  const page = await openBrowser(t, { permissions: ["clipboard-read", "clipboard-write"] });
  const weir = await startWeir(t);
  await signIn(page, `${weir.url}/alerts`);
  await indicates(page, /^Live/);
  await weir.fail("s", "the ledger is locked");
  await press(page, "Acknowledge");
  await sees(page, "Acknowledged");
  await follow(page, "New failures at billing");
  await page.getByLabel("Note").fill("Restarted the ledger.");
  await press(page, "Add note");
  await sees(page, "Note by owner@example.com");
  await press(page, "Copy summary");
  const summary = await page.evaluate(() => navigator.clipboard.readText());
  assert.match(summary, /^# Failures at `billing`: `the ledger is locked`[^]*acknowledged[^]*> Restarted the ledger\./);
});
