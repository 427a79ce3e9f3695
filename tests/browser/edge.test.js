import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { test } from "node:test";
import { follow, freePort, indicates, openBrowser, press, sees, signIn, startWeir } from "./harness.js";

/** As nginx does by default, it sends its upstream's name as the host. `strip` is taken off each path. */
async function startProxy(t, port, upstream, strip) {
  const { host, port: upstreamPort } = new URL(upstream);
  const forwarded = ({ url, method, headers }) => ({
    path: url.slice(strip.length),
    method,
    headers: { ...headers, host },
  });
  const proxy = http.createServer((request, response) => {
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request.pipe(http.request(upstream, forwarded(request), relay).on("error", () => response.destroy()));
  });
  proxy.on("upgrade", (request, client) => {
    const { path, headers } = forwarded(request);
    const server = net.connect(Number(upstreamPort), "127.0.0.1");
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
    server.write([`GET ${path} HTTP/1.1`, ...lines, "", ""].join("\r\n"));
    for (const socket of [client, server]) socket.on("error", () => {});
    client.pipe(server).pipe(client);
  });
  await once(proxy.listen(port, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
}

for (const strip of ["", "/weir"]) {
  test(`under a sub-path that the proxy ${strip ? "strips" : "passes on"}, a live failure is resubmitted`, async (t) => {
    const [page, port] = [await openBrowser(t), await freePort()];
    const base = `http://127.0.0.1:${port}/weir`;
    const weir = await startWeir(t, { Server__PublicUrl: base });
    await startProxy(t, port, weir.url, strip);
    const strays = [];
    page.on("request", (request) => request.url().startsWith(`${base}/`) || strays.push(request.url()));
    await signIn(page, `${base}/messages`);
    await indicates(page, /^Live/);
    await weir.fail("order-1", "boom");
    await follow(page, "order.placed");
    await press(page, "Resubmit");
    await sees(page, "Resubmitted.");
    assert.deepEqual(strays, []);
  });
}

test("behind a proxy on another port, with no public URL, the page names the fix", async (t) => {
  const [page, weir, port] = [await openBrowser(t), await startWeir(t), await freePort()];
  await startProxy(t, port, weir.url, "");
  await signIn(page, `http://127.0.0.1:${port}`);
  await indicates(page, `reached at http://127.0.0.1:${port}. Set Server:PublicUrl`);
});

test("during a flood of guesses, a new browser works its way in", async (t) => {
  const page = await openBrowser(t);
  const weir = await startWeir(t, { RateLimiting__TrustForwardedForHeader: "true" }, ["/usr/bin/taskset", "-c", "0"]);
  let isFlooding = true;
  let sent = 0;
  const guess = async () => {
    const headers = { "x-forwarded-for": `10.0.${++sent % 250}.${(sent >> 8) % 250}` };
    const body = new URLSearchParams({ email: `${sent}@example.com`, password: "guess" });
    return (await fetch(`${weir.url}/account/login`, { method: "POST", headers, body })).text();
  };
  await page.goto(`${weir.url}/account/login`);
  const flood = Array.from({ length: 16 }, async () => {
    while (isFlooding && sent < 500_000) await guess();
  });
  try {
    while (!(await guess()).includes("ui-overload"));
    // A few strangers still get a turn, and so might this one.
    while ((await page.goto(page.url())).status() !== 429);
    await page.getByLabel("Email").waitFor();
    await signIn(page, page.url());
    await sees(page, "Nothing has failed");
  } finally {
    isFlooding = false;
    await Promise.all(flood);
  }
});
