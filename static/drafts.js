// Keeps what has been typed and not yet sent.
"use strict";

// A page that answers a form with an error or a preview cannot be gone back to, so it takes its own page's address.
if (document.body.dataset.answersAt) history.replaceState(history.state, "", document.body.dataset.answersAt);

for (const area of document.querySelectorAll("textarea")) {
  const keep = () => history.replaceState({ ...history.state, [area.name]: area.value }, "");
  if (typeof history.state?.[area.name] === "string") area.value = history.state[area.name];
  else if (document.body.dataset.answersAt) keep();
  area.addEventListener("change", keep);
}

// A reason follows its user from one form about a message to the next, until it is sent.
const REASON = "weir.reason";
const subject = location.pathname.slice(document.body.dataset.root?.length).split("/").slice(0, 2).join("/");
const reasonInput = () => /** @type {HTMLInputElement | null} */ (document.querySelector("input[name=reason]"));

document.addEventListener("input", ({ target }) => {
  if (target === reasonInput()) sessionStorage.setItem(REASON, JSON.stringify({ subject, text: reasonInput()?.value }));
});

document.addEventListener("submit", ({ target }) => {
  if (target === reasonInput()?.form) sessionStorage.removeItem(REASON);
});

const reasonDraft = JSON.parse(sessionStorage.getItem(REASON) ?? "{}");
const emptyReason = reasonInput();
if (reasonDraft.subject !== subject) sessionStorage.removeItem(REASON);
else if (emptyReason?.value === "") {
  emptyReason.value = reasonDraft.text;
  emptyReason.form?.setAttribute("data-kept", "");
}
