// Makes pages live and shows times locally. Every page works without it.
"use strict";

/* Times */

const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

/** @param {ParentNode} root */
function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const seconds = (at.getTime() - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
    const ago = Math.abs(seconds) < 5 ? "just now" : relative.format(Math.trunc(seconds / size), unit);
    const text = time.classList.contains("ago") ? ago : absolute.format(at);
    if (time.textContent !== text) time.textContent = text;
    time.title = `${absolute.format(at)}\n${time.dateTime.slice(0, 19).replace("T", " ")} UTC`;
  }
}

/* Applying updates */

/** The latest content of each region whose rows are being held still. @type {Map<HTMLElement, Element>} */
const held = new Map();

/** @param {Element} old @param {Element} fresh */
function morph(old, fresh) {
  /** What the user has typed, ticked or unfolded stays. @param {string} name @param {Element} element */
  const beforeAttributeUpdated = (name, element) => {
    if (name === "value") return !element.matches("input:not([type=hidden], [type=checkbox]), textarea");
    return !["checked", "selected", "open"].includes(name);
  };
  Idiomorph.morph(old, [...fresh.childNodes], { morphStyle: "innerHTML", callbacks: { beforeAttributeUpdated } });
}

/** @param {Element} root */
const rowsOf = (root) => [...root.querySelectorAll("tbody tr[id]")];

/** Whether moving rows would get in someone's way. @param {HTMLElement} region */
function isInUse(region) {
  const scrolledInto = rowsOf(region).length > 0 && region.getBoundingClientRect().top < 0;
  return (
    scrolledInto || region.querySelector("tbody:hover, tbody:focus-within, tbody [type=checkbox]:checked") !== null
  );
}

/** @param {HTMLElement} region @param {Element} fresh */
function replace(region, fresh) {
  held.delete(region);
  region.querySelector(".offer")?.remove();
  // A ticked row stays, even when newer ones have pushed it off the page.
  const ids = new Set(rowsOf(fresh).map((row) => row.id));
  const pushedOff = rowsOf(region).filter((row) => !ids.has(row.id) && row.querySelector("[type=checkbox]:checked"));
  fresh.querySelector("tbody")?.append(...pushedOff.map((row) => row.cloneNode(true)));
  morph(region, fresh);
}

/** @param {HTMLElement} region @param {Element} fresh */
function update(region, fresh) {
  const shown = new Map(rowsOf(region).map((row) => [row.id, row]));
  const rows = rowsOf(fresh);
  const sameRows = rows.map((row) => row.id).join() === [...shown.keys()].join();
  if (sameRows || !isInUse(region)) return replace(region, fresh);

  for (const row of rows) {
    const old = shown.get(row.id);
    if (old) morph(old, /** @type {Element} */ (row.cloneNode(true)));
  }
  held.set(region, fresh);
  let offer = region.querySelector(".offer");
  if (!offer) {
    offer = Object.assign(document.createElement("button"), { type: "button", className: "offer primary small" });
    offer.addEventListener("click", () => replace(region, held.get(region) ?? fresh));
    region.append(offer);
  }
  const added = rows.filter((row) => !shown.has(row.id)).length;
  offer.textContent = added ? `${added} new` : "Show changes";
}

/** @param {string} id @param {string} html */
function receive(id, html) {
  const region = document.getElementById(id);
  const fresh = document.createElement("div");
  fresh.innerHTML = html;
  localiseTimes(fresh);
  if (region) update(region, fresh);
}

/* The circuit */

const HIDDEN_GRACE_MS = 15_000;
const LONGEST_RETRY_MS = 15_000;
const TRY_AGAIN_LATER = 1013;
const SIGN_IN_ENDED = 4401;

/** @param {string} page @param {HTMLElement} indicator */
function keepLive(page, indicator) {
  /** @type {WebSocket | undefined} */
  let socket;
  let resume = "";
  let failures = 0;
  let retryTimer = 0;
  let hiddenTimer = 0;

  /** @param {string} tone @param {string} text */
  const show = (tone, text) =>
    Object.assign(indicator, { hidden: false, className: `circuit ${tone}`, textContent: text });

  function connect() {
    clearTimeout(retryTimer);
    const url = new URL("/_circuit", location.href.replace(/^http/, "ws"));
    url.search = new URLSearchParams(resume ? { page, resume } : { page }).toString();
    socket = new WebSocket(url);
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.type === "hello") [resume, failures] = [frame.resume, 0];
      if (frame.type === "paused") show("warn", `Paused: ${frame.reason}`);
      else show("good", "Live");
      for (const { id, html } of frame.regions ?? []) receive(id, html);
    };
    socket.onclose = ({ code, reason }) => {
      socket = undefined;
      if (code === SIGN_IN_ENDED) {
        show("bad", "Paused: your sign-in has ended or changed. Reload the page.");
        return;
      }
      if (code === TRY_AGAIN_LATER)
        show("warn", `Paused: too many live pages (${reason}). Reload for the latest; retrying.`);
      else show("warn", "Reconnecting: the connection was lost");
      // Jitter keeps a room full of browsers from all coming back at once.
      retryTimer = setTimeout(connect, Math.min(500 * 2 ** ++failures, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2));
    };
  }

  function release() {
    clearTimeout(retryTimer);
    if (socket) socket.onclose = socket.onmessage = null;
    socket?.close(1000);
    [socket, resume] = [undefined, ""];
    show("plain", "Paused while this tab is hidden");
  }

  function followVisibility() {
    clearTimeout(hiddenTimer);
    if (document.hidden) hiddenTimer = setTimeout(release, HIDDEN_GRACE_MS);
    else if (!socket) connect();
  }

  document.addEventListener("visibilitychange", followVisibility);
  addEventListener("pageshow", followVisibility);
  addEventListener("pagehide", release);
}

/* Small comforts */

function start() {
  localiseTimes(document);
  setInterval(() => {
    localiseTimes(document);
    for (const [region, fresh] of held) if (!isInUse(region) && !region.matches(":hover")) replace(region, fresh);
  }, 2000);

  // The notice of what was just done should not come back on a reload, or travel in a shared link.
  const url = new URL(location.href);
  if (url.searchParams.has("done")) {
    url.searchParams.delete("done");
    history.replaceState(null, "", url);
  }

  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    document.getElementById("search")?.focus();
  });

  for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
    button.removeAttribute("hidden");
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "");
      button.textContent = "Copied";
    });
  }

  const indicator = document.getElementById("circuit");
  if (document.body.dataset.page && indicator) keepLive(document.body.dataset.page, indicator);
}

start();
