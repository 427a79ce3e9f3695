// Helps a form to act once, on what its user saw. The server does not rely on it.
"use strict";

/** After this long, a form whose answer has not come may be sent again, as when its loading was stopped. */
const BUSY_MS = 3000;

/** The server gives the same fields with the same value of this the same result. */
let once = document.body.dataset.once ?? "";

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), BUSY_MS);
  // A live region is rendered for many browsers at once, and so comes without it.
  const field = form.elements.namedItem("_once");
  if (once && field instanceof HTMLInputElement) field.value = once;
});

// Live updates leave such a form alone, so that it is sent with what its user saw as they typed.
document.addEventListener("input", ({ target }) => {
  if (target instanceof Element) target.closest("form[method=post]")?.setAttribute("data-kept", "");
});

// So is one whose confirmation is open. A toggle does not bubble.
document.addEventListener(
  "toggle",
  ({ target }) => {
    if (target instanceof Element && target.matches(".confirm[open]"))
      target.closest("form")?.setAttribute("data-kept", "");
  },
  true,
);

// Someone who comes back to a page and presses a button means it anew.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && once) once = crypto.getRandomValues(new Uint32Array(4)).join("-");
});
