import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import Provider from "oidc-provider";
import { findingsHere } from "./accessibility.js";
import { PASSWORD, follow, freePort, openBrowser, press, sees, signIn, startWeir, totp } from "./harness.js";

test("enrolment, then signing in with a code and with a recovery code", async (t) => {
  const [page, weir] = [await openBrowser(t), await startWeir(t)];
  await signIn(page, `${weir.url}/account/profile`);
  await follow(page, "Add a second factor");
  await page.getByRole("img", { name: "QR code" }).waitFor();
  const [key, step] = [await page.locator("pre").textContent(), Math.floor(Date.now() / 30_000)];
  await page.getByLabel("Code from the app").fill(totp(key, step));
  await page.getByLabel("Current password").fill(PASSWORD);
  await press(page, "Turn on");
  await sees(page, "Store them now");
  const [recovery] = (await page.locator("pre").textContent()).split("\n");

  for (const code of [totp(key, step + 1), recovery]) {
    await press(page, "Sign out");
    await signIn(page, weir.url);
    await page.getByLabel("Code").fill(code);
    assert.deepEqual(await findingsHere(page), []);
    await press(page, "Verify");
    await sees(page, "Nothing has failed");
  }
});

test("single sign-on against a real provider, with the role from a claim", async (t) => {
  const [issuer, listen] = [`http://localhost:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const provider = new Provider(issuer, {
    clients: [
      { client_id: "weir", client_secret: "a secret+/:", redirect_uris: [`http://${listen}/account/sso/callback`] },
    ],
    pkce: { required: () => true },
    claims: { email: ["email"], profile: ["roles"] },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, roles: ["contributor"] }),
    }),
  });
  const page = await openBrowser(t);
  const server = provider.listen(Number(new URL(issuer).port), "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  const weir = await startWeir(t, {
    Server__Listen: listen,
    Oidc__Issuer: issuer,
    Oidc__ClientId: "weir",
    Oidc__ClientSecret: "a secret+/:",
  });
  // The provider's own pages ask for a web font and an icon.
  await page
    .context()
    .route(/fonts\.googleapis|localhost.*favicon/, (route) => route.fulfill({ contentType: "text/css", body: "" }));

  await page.goto(`${weir.url}/account/profile`);
  await follow(page, "Use single sign-on");
  await page.locator("[name=login]").fill("operator");
  await page.locator("[name=password]").fill("any");
  await press(page, "Sign-in");
  await press(page, "Continue");
  await sees(page, `operator@example.com, contributor, through ${issuer}`);
});
