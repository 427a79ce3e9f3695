// This script applies live updates from the page's WebSocket (its circuit), and shows the connection's state.
"use strict";

/* Applying updates */

/** The pending update of each region whose rows must not move yet. @type {Map<HTMLElement, Element>} */
const held = new Map();

/** @param {Element} old @param {Element} fresh */
function morph(old, fresh) {
  const callbacks = {
    /** Keeps ticked boxes and open sections. @param {string} name @param {Element} element */
    beforeAttributeUpdated: (name, element) => name !== "open" && !(name === "checked" && element.closest(".tickable")),
    /** Keeps a form that the user has started to fill in. @param {Node} node @param {Node} next */
    beforeNodeMorphed: (node, next) => {
      const isKept = node instanceof HTMLFormElement && node.hasAttribute("data-kept");
      if (isKept && next instanceof HTMLFormElement) compare(node, next);
      return !isKept;
    },
  };
  Idiomorph.morph(old, [...fresh.childNodes], { morphStyle: "innerHTML", callbacks });
}

/** Summarises a form's action, buttons and expected values, for comparison. @param {HTMLFormElement} form */
function gist(form) {
  const parts = [...form.querySelectorAll("button:enabled:not([type=button]), [name^='seen.']")];
  return JSON.stringify([
    form.getAttribute("action"),
    ...parts.map((it) => it.getAttribute("value") ?? it.textContent),
  ]);
}

/**
 * Warns if a form that is being edited is out of date, and offers the current one.
 * @param {HTMLFormElement} kept
 * @param {HTMLFormElement} current
 */
function compare(kept, current) {
  kept.querySelector(".outdated")?.remove();
  if (gist(kept) === gist(current)) return;
  const button = Object.assign(document.createElement("button"), { type: "button", className: "small" });
  button.textContent = "Show the current form";
  button.addEventListener("click", () => {
    for (const input of current.querySelectorAll("input")) {
      const typed = kept.elements.namedItem(input.name);
      if (input.type === "text" && typed instanceof HTMLInputElement && typed.value !== typed.defaultValue)
        input.value = typed.value;
    }
    current.setAttribute("data-kept", "");
    kept.replaceWith(current);
  });
  const remark = Object.assign(document.createElement("small"), { className: "remark warn outdated", role: "status" });
  remark.append("This has changed since you began. ", button);
  kept.append(remark);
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
  pushedOff.forEach(markUnlisted);
  fresh.querySelector("tbody")?.append(...pushedOff.map((row) => row.cloneNode(true)));
  morph(region, fresh);
  document.dispatchEvent(new Event("weir:updated"));
}

/** Replaces the status of a row that has left its list, because it gets no more updates. @param {Element} row */
function markUnlisted(row) {
  const badge = Object.assign(document.createElement("span"), {
    className: "badge plain",
    textContent: "Left this list",
  });
  const state = row.querySelector(".badge");
  if (state) state.replaceWith(badge);
  else row.firstElementChild?.append(badge);
  // A message's row has its status a second time, for phones.
  row.querySelector(".narrow-only > .badge")?.replaceWith(badge.cloneNode(true));
  row.classList.add("unlisted");
}

/** @param {HTMLElement} region @param {Element} fresh */
function update(region, fresh) {
  const shown = new Map(rowsOf(region).map((row) => [row.id, row]));
  const rows = rowsOf(fresh);
  const sameRows = rows.map((row) => row.id).join() === [...shown.keys()].join();
  if (sameRows || !isInUse(region)) return replace(region, fresh);

  for (const row of rows) {
    const old = shown.get(row.id);
    old?.classList.remove("unlisted");
    if (old) morph(old, /** @type {Element} */ (row.cloneNode(true)));
  }
  const listed = new Set(rows.map((row) => row.id));
  for (const [id, row] of shown) if (!listed.has(id)) markUnlisted(row);
  document.dispatchEvent(new Event("weir:updated"));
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
  document.dispatchEvent(new CustomEvent("weir:arriving", { detail: fresh }));
  if (region) update(region, fresh);
}

/* The circuit */

const HIDDEN_GRACE_MS = 15_000;
const LONGEST_RETRY_MS = 15_000;
/** This is longer than two intervals of the server's 20 s heartbeat. */
const LONGEST_SILENCE_MS = 45_000;
const TRY_AGAIN_LATER = 1013;
const SIGN_IN_ENDED = 4401;
const SIGNED_OUT = "Paused: your sign-in has ended or changed. Reload the page.";
const LOST = "Reconnecting: the connection was lost";
/** Whether the server accepts WebSockets from this origin. A script cannot read why an upgrade was refused. */
const isAtKnownOrigin = document.body.dataset.origins?.toLowerCase().split(" ").includes(location.origin);
const ownUrl = location.origin + document.body.dataset.root?.slice(0, -1);

/** @param {string} page @param {HTMLElement} indicator */
function keepLive(page, indicator) {
  /** @type {WebSocket | undefined} */
  let socket;
  let resume = "";
  let failures = 0;
  let retryTimer = 0;
  let hiddenTimer = 0;
  let silenceTimer = 0;

  /** @param {string} tone @param {string} text */
  const show = (tone, text) =>
    Object.assign(indicator, { hidden: false, className: `circuit ${tone}`, textContent: text });

  function connect() {
    clearTimeout(retryTimer);
    const url = new URL(`${document.body.dataset.root}_circuit`, location.href.replace(/^http/, "ws"));
    url.search = new URLSearchParams({ page, pulse: "true", ...(resume && { resume }) }).toString();
    socket = new WebSocket(url);
    listenForSilence();
    socket.onmessage = ({ data }) => {
      listenForSilence();
      const frame = JSON.parse(data);
      if (frame.type === "hello") {
        resume = frame.resume;
        failures = 0;
      }
      if (frame.type === "paused") show("warn", `Paused: ${frame.reason}`);
      else show("good", "Live");
      for (const { id, html } of frame.regions ?? []) receive(id, html);
    };
    let wasAccepted = false;
    socket.onopen = () => (wasAccepted = true);
    socket.onclose = ({ code, reason }) => {
      hangUp();
      if (!wasAccepted) stopIfSignedOut();
      if (code === SIGN_IN_ENDED) show("bad", SIGNED_OUT);
      else if (code === TRY_AGAIN_LATER)
        retry(`Paused: too many live pages (${reason}). Reload for the latest; retrying.`);
      else if (resume || isAtKnownOrigin) retry(LOST);
      else show("bad", `Not live: Weir does not know that it is reached at ${ownUrl}. Set Server:PublicUrl to that.`);
    };
  }

  /** Detects an ended sign-in with a plain request, because a script cannot read why an upgrade was refused. */
  async function stopIfSignedOut() {
    const answer = await fetch(`${document.body.dataset.root}_circuit`, { redirect: "manual" }).catch(() => undefined);
    if (answer?.status !== 401 && answer?.type !== "opaqueredirect") return;
    hangUp();
    show("bad", SIGNED_OUT);
  }

  function listenForSilence() {
    clearTimeout(silenceTimer);
    silenceTimer = setTimeout(giveUp, LONGEST_SILENCE_MS);
  }

  /** Reconnects when the connection is dead but has not closed. */
  function giveUp() {
    if (!socket) return;
    hangUp();
    retry(LOST);
  }

  /** @param {string} why */
  function retry(why) {
    show("warn", why);
    // Jitter keeps a room full of browsers from all coming back at once.
    retryTimer = setTimeout(connect, Math.min(500 * 2 ** ++failures, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2));
  }

  function hangUp() {
    clearTimeout(retryTimer);
    clearTimeout(silenceTimer);
    if (socket) socket.onclose = socket.onmessage = null;
    socket?.close(1000);
    socket = undefined;
  }

  function release() {
    hangUp();
    resume = "";
    show("plain", "Paused while this tab is hidden");
  }

  function followVisibility() {
    clearTimeout(hiddenTimer);
    if (document.hidden) hiddenTimer = setTimeout(release, HIDDEN_GRACE_MS);
    else if (!socket) connect();
  }

  document.addEventListener("visibilitychange", followVisibility);
  addEventListener("pageshow", followVisibility);
  addEventListener("offline", giveUp);
  addEventListener("pagehide", release);
}

setInterval(() => {
  for (const [region, fresh] of held) if (!isInUse(region) && !region.matches(":hover")) replace(region, fresh);
}, 2000);

const circuitIndicator = document.getElementById("circuit");
if (document.body.dataset.page && circuitIndicator) keepLive(document.body.dataset.page, circuitIndicator);
