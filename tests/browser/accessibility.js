import axe from "axe-core";

/** What axe finds serious, and what scrolls sideways: light on a desk, and dark on a phone. */
export async function findingsOn(page, url, paths) {
  const findings = [];
  for (const path of paths) {
    const answer = await page.goto(url + path);
    if (!answer.ok()) findings.push(`${path} answers ${answer.status()}`);
    await page.evaluate(axe.source);
    for (const [colorScheme, width] of [
      ["light", 1280],
      ["dark", 390],
    ]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      findings.push(...serious.map(({ id, nodes }) => `${path} ${colorScheme}: ${id} ${nodes[0].html}`));
      const scrollsSideways = (boxes) => boxes.some((box) => box.scrollWidth > box.clientWidth);
      if (await page.locator("html, nav, .table").evaluateAll(scrollsSideways))
        findings.push(`${path} overflows ${width}`);
    }
  }
  return findings;
}
