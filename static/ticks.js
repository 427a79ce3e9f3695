// Keeps a list's ticks by message id, through paging, Back and live updates, until a job takes them.
"use strict";

const TICKS = "weir.tickedLists";
/** The ticks of a job's form that is on its way. They go only once the job exists. */
const SENT_TICKS = "weir.sentTicks";
const LISTS_KEPT = 10;
const PAGING = ["page", "number", "trail", "done"];

/** The same for each page of one list. */
function listAddress() {
  const filters = [...new URLSearchParams(location.search)].filter(([name, value]) => value && !PAGING.includes(name));
  // A page's links may spell a time in another way than its form did.
  return [
    location.pathname,
    ...filters.map(([name, value]) => (["from", "to"].includes(name) ? name : `${name}=${value}`)).sort(),
  ].join(" ");
}

/** The latest first. @returns {{list: string, ids: string[]}[]} */
const storedLists = () => JSON.parse(sessionStorage.getItem(TICKS) ?? "[]");

const storedTicks = () => new Set(storedLists().find(({ list }) => list === listAddress())?.ids);

/** @param {Set<string>} ids */
function storeTicks(ids) {
  const others = storedLists().filter(({ list }) => list !== listAddress());
  sessionStorage.setItem(
    TICKS,
    JSON.stringify([{ list: listAddress(), ids: [...ids] }, ...others].slice(0, LISTS_KEPT)),
  );
  showTicks();
}

function dropSentTicks() {
  const sent = new Set(JSON.parse(sessionStorage.getItem(SENT_TICKS) ?? "[]"));
  sessionStorage.removeItem(SENT_TICKS);
  if (!/^\/jobs\/(?!new)/.test(location.pathname)) return;
  const left = storedLists().map(({ list, ids }) => ({ list, ids: ids.filter((id) => !sent.has(id)) }));
  sessionStorage.setItem(TICKS, JSON.stringify(left));
}

const tickBoxes = () => [
  .../** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll(".tickable tbody input")),
];

/** The ids that had a box the last time that ticks were shown, by their rows' ids. @type {Map<string, string>} */
let boxedIds = new Map();

/** A row that has lost its box, or has moved on to another attempt, is no longer what was ticked. */
function dropOutdatedTicks() {
  const ids = storedTicks();
  const current = new Set(tickBoxes().map((box) => box.value));
  const outdated = [...boxedIds].filter(([row, id]) => ids.has(id) && !current.has(id) && document.getElementById(row));
  for (const [, id] of outdated) ids.delete(id);
  if (outdated.length > 0) storeTicks(ids);
  else showTicks();
}

function showTicks() {
  const ids = storedTicks();
  const boxes = tickBoxes();
  boxedIds = new Map(boxes.map((box) => [box.closest("tr")?.id ?? "", box.value]));
  for (const box of boxes) box.checked = ids.has(box.value);
  const shown = boxes.filter((box) => box.checked).length;

  const all = document.querySelector(".tick-all input");
  if (all instanceof HTMLInputElement) {
    all.parentElement?.toggleAttribute("hidden", boxes.length < 2);
    all.checked = shown > 0 && shown === boxes.length;
  }
  document.querySelector("[data-untick]")?.removeAttribute("hidden");
  const elsewhere = ids.size > shown ? `, ${ids.size - shown} of them not on this page` : "";
  const count = document.querySelector(".ticked [role=status]");
  if (count) count.textContent = ids.size > 0 ? `${ids.size} ticked${elsewhere}` : "";
}

document.addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement) || !target.closest(".tickable")) return;
  const ids = storedTicks();
  for (const box of target.closest(".tick-all") ? tickBoxes() : [target]) {
    if (target.checked) ids.add(box.value);
    else ids.delete(box.value);
  }
  storeTicks(ids);
});

document.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.matches("[data-untick]")) storeTicks(new Set());
});

document.addEventListener("formdata", ({ target, formData }) => {
  if (!(target instanceof Element && target.matches(".tickable"))) return;
  formData.delete("message");
  for (const id of storedTicks()) formData.append("message", id);
});

document.addEventListener("submit", ({ target }) => {
  if (target instanceof HTMLFormElement && target.matches('[action$="/jobs"]'))
    sessionStorage.setItem(SENT_TICKS, JSON.stringify(new FormData(target).getAll("message")));
});

dropSentTicks();

document.addEventListener("weir:updated", dropOutdatedTicks);
// Not sooner: a browser restores its own idea of the ticks just before this.
addEventListener("pageshow", showTicks);
