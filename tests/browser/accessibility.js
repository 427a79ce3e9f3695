import axe from "axe-core";

const scrollsSideways = (boxes) => boxes.some((box) => box.scrollWidth > box.clientWidth);

/** Whether a cell's text runs down a column that is only a word or two wide. */
const hasSqueezedText = (cells) =>
  cells.some((cell) => {
    const text = document.createRange();
    text.selectNodeContents(cell);
    return cell.clientWidth < 110 && text.getBoundingClientRect().height > 120;
  });

/** Lists axe's findings and faults of layout on the open page: in the light theme on a desk, and the dark on a phone. */
export async function findingsHere(page) {
  const [findings, path] = [[], new URL(page.url()).pathname];
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [
    ["light", 1280],
    ["dark", 390],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
    findings.push(...violations.map(({ id, nodes }) => `${path} ${colorScheme}: ${id} ${nodes[0].html}`));
    if (await page.locator("html, nav, .table").evaluateAll(scrollsSideways))
      findings.push(`${path} overflows ${width}`);
    if (await page.locator("td:not(:has(details))").evaluateAll(hasSqueezedText))
      findings.push(`${path} squeezes a column at ${width}`);
  }
  return findings;
}

export async function findingsOn(page, url, paths) {
  const findings = [];
  for (const path of paths) {
    const answer = await page.goto(url + path);
    if (!answer.ok()) findings.push(`${path} answers ${answer.status()}`);
    if (answer.request().redirectedFrom()) findings.push(`${path} leads to ${answer.url()}`);
    findings.push(...(await findingsHere(page)));
  }
  return findings;
}
