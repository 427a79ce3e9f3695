// A real Weir process and a real Chromium. A test fails on any console error or policy violation.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium } from "playwright-core";

export const EMAIL = "owner@example.com";
export const PASSWORD = "plum tractor violin harbour";
export const TYPE = "order.placed";
const WEIR = process.env.WEIR_BIN ?? "target/debug/weir";

export async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  server.close();
  return port;
}

export async function startWeir(t, settings = {}) {
  const folder = mkdtempSync(join(tmpdir(), "weir-"));
  const listen = settings.Server__Listen ?? `127.0.0.1:${await freePort()}`;
  const env = { Server__Listen: listen, Database__Url: `sqlite://${folder}/weir.db`, ...settings };
  const run = (...args) => execFileSync(WEIR, args, { env, input: PASSWORD, encoding: "utf8" }).trim();
  run("user", "add", EMAIL, "--role", "owner", "--password-stdin");
  const key = run("key", "create", "--agent", "billing");
  const server = spawn(WEIR, [], { env });
  t.after(async () => {
    server.kill();
    await once(server, "exit");
    rmSync(folder, { recursive: true });
  });
  await new Promise((ready) => server.stderr.on("data", (line) => line.includes("listening") && ready()));

  const url = `http://${listen}`;
  const agent = async (route, body) => {
    const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
    const answer = await fetch(`${url}/api/agent/${route}`, {
      method: body ? "POST" : "GET",
      headers,
      body: JSON.stringify(body),
    });
    assert.ok(answer.ok, route);
    return answer.status === 204 ? undefined : answer.json();
  };
  await agent("event-types", { eventTypeId: TYPE, jsonSchema: { type: "object" } });
  await agent("subscribe", { eventTypeId: TYPE });
  const publish = (sessionId, payload = {}) => agent("publish", { eventTypeId: TYPE, sessionId, payload });
  const settleNext = async (errorText) => {
    const delivery = await agent("receive");
    await agent("settle", { coordinates: delivery.coordinates, outcome: errorText ? "fail" : "complete", errorText });
    return delivery;
  };
  const fail = (sessionId, errorText, payload) => publish(sessionId, payload).then(() => settleNext(errorText));
  return { url, run, publish, settleNext, fail };
}

export async function openBrowser(t, options = {}) {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  const context = await browser.newContext(options);
  const problems = [];
  // A form that is refused on purpose answers 4xx, which Chromium logs too.
  context.on(
    "console",
    (line) => line.type() === "error" && !/status of 40[01]/.test(line.text()) && problems.push(line.text()),
  );
  context.on("weberror", (error) => problems.push(String(error.error())));
  t.after(async () => {
    await browser.close();
    assert.deepEqual(problems, []);
  });
  return context.newPage();
}

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const follow = (page, name) => page.getByRole("link", { name }).first().click();
export const sees = (page, text) => page.getByText(text).first().waitFor();
export const indicates = (page, text) => page.locator("#circuit", { hasText: text }).waitFor();

export async function signIn(page, url, password = PASSWORD, email = EMAIL) {
  await page.goto(url);
  await page.getByLabel("Email").fill(email);
  await page.getByLabel("Password").fill(password);
  await press(page, "Sign in");
}

/** A TCP relay whose connections a test can cut. */
export async function startRelay(t, url) {
  const sockets = new Set();
  const relay = net.createServer((client) => {
    const upstream = net.connect(Number(new URL(url).port), "127.0.0.1");
    client.pipe(upstream).pipe(client);
    for (const socket of [client, upstream]) sockets.add(socket.on("error", () => {}));
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const cut = () => sockets.forEach((socket) => socket.destroy());
  t.after(() => relay.close() && cut());
  return { url: `http://127.0.0.1:${relay.address().port}`, cut };
}
