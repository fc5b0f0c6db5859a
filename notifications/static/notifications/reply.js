// Sends replies in place, and keeps what is typed until it has been sent: in the tab's sessionStorage, so that it
// outlasts a closed panel, a link that is followed and a new sign-in.

const PART = "Notifications-List-Only";
const STORED = "belfry:reply:";

const fieldOf = (box) => box.querySelector("textarea");
const boxAt = (target) => target.closest?.("form[data-reply-script] [data-reply]");
const nameOf = (box) => `${STORED}${box.closest("form").dataset.inbox}/${box.dataset.reply}`;

function say(box, text = "", failed = false) {
  box.querySelector(".belfry-reply-status").textContent = text;
  fieldOf(box).ariaInvalid = failed ? "true" : null;
}

// Drafts

function fill(box, text, nonce = "") {
  // The browser would put a text back on Back, even if it has been sent since.
  fieldOf(box).autocomplete = "off";
  if (fieldOf(box).value !== text) fieldOf(box).value = text;
  box.dataset.nonce = nonce;
}

/** The page and the bell's panel can each have a box for one notification. */
function fillAll(id, text, nonce) {
  for (const box of document.querySelectorAll(`[data-reply="${id}"]`)) fill(box, text, nonce);
}

function keep(box) {
  const text = fieldOf(box).value;
  // It stays the same through retries, by which the server replies once.
  const nonce = box.dataset.nonce || crypto.getRandomValues(new Uint32Array(3)).join("-");
  fillAll(box.dataset.reply, text, nonce);
  const draft = { id: box.dataset.reply, text, nonce, card: box.closest(".belfry-card")?.dataset.key, html: box.outerHTML };
  if (text) sessionStorage.setItem(nameOf(box), JSON.stringify(draft));
  else sessionStorage.removeItem(nameOf(box));
}

/** Its bundle's card may by now stand for a newer member, and a list that lacks its card shows it on top. */
function placeBox(list, { id, card: key = id, html }) {
  const box = new DOMParser().parseFromString(html, "text/html").body.firstElementChild;
  const card = [...list.children].find(({ dataset }) => dataset.key === key);
  const unused = card?.querySelector("[data-reply]");
  if (unused && !fieldOf(unused).value) {
    unused.replaceWith(box);
  } else {
    list.prepend(Object.assign(document.createElement("li"), { className: "belfry-card belfry-unsent" }));
    list.firstChild.dataset.key = card ? `reply-${id}` : key;
    list.firstChild.append(box);
  }
  say(box);
  return box;
}

function restore(form) {
  const { inbox } = form.dataset;
  const list = form.querySelector(".belfry-cards");
  for (const name of Object.keys(sessionStorage).filter((name) => name.startsWith(STORED))) {
    // An inbox's tag starts with its user's. Another user's draft goes, and another tenant's waits.
    if (!name.startsWith(STORED + inbox.split(":")[0])) sessionStorage.removeItem(name);
    if (!name.startsWith(`${STORED}${inbox}/`)) continue;
    const draft = JSON.parse(sessionStorage.getItem(name));
    const box = form.querySelector(`[data-reply="${draft.id}"]`) ?? (list && placeBox(list, draft));
    if (box && !fieldOf(box).value) fill(box, draft.text, draft.nonce);
  }
}

function discard(box) {
  const card = box.closest(".belfry-card");
  sessionStorage.removeItem(nameOf(box));
  fillAll(box.dataset.reply, "");
  card.closest(".belfry").querySelector("[data-heading]")?.focus({ preventScroll: true });
  card.remove();
}

// Sending

async function send(box, button) {
  const [field, name] = [fieldOf(box), nameOf(box)];
  if (field.readOnly) return;
  if (!field.value.trim()) return field.focus();
  const body = new URLSearchParams(new FormData(button.form, button));
  body.set(field.name, field.value);
  if (box.dataset.nonce) body.set("nonce", box.dataset.nonce);
  say(box);
  field.readOnly = true; // What was typed meanwhile would be cleared with the rest.
  const { text, sent } = await post(box, button.formAction, body);
  field.readOnly = false;
  if (!sent) return say(box, text, true);
  sessionStorage.removeItem(name);
  fillAll(box.dataset.reply, "");
  if (document.activeElement === field) button.focus({ preventScroll: true });
  // A list says it in its own way, since this card may now leave it.
  const replied = new CustomEvent("belfry:replied", { detail: text, bubbles: true, cancelable: true });
  if (box.dispatchEvent(replied)) say(box, text);
}

async function post(box, url, body) {
  try {
    const signal = AbortSignal.timeout(30_000);
    const response = await fetch(url, { method: "POST", body, headers: { [PART]: "true" }, redirect: "manual", signal });
    if (response.headers.has(PART)) return { text: await response.text(), sent: response.ok };
    return { text: response.type === "opaqueredirect" || response.status === 403 ? box.dataset.stale : box.dataset.failed };
  } catch {
    return { text: box.dataset.failed };
  }
}

// The document

document.addEventListener("input", ({ target }) => {
  const box = boxAt(target);
  if (!box) return;
  say(box);
  keep(box);
});
document.addEventListener("keydown", (event) => {
  const box = event.key === "Enter" && (event.ctrlKey || event.metaKey) && boxAt(event.target);
  if (!box || event.target !== fieldOf(box)) return;
  event.preventDefault();
  send(box, box.querySelector("[name=reply]"));
});
document.addEventListener("submit", (event) => {
  const box = event.submitter && boxAt(event.submitter);
  if (!box) return;
  event.preventDefault();
  send(box, event.submitter);
});
document.addEventListener("click", ({ target }) => target.matches?.("[data-discard]") && boxAt(target) && discard(boxAt(target)));
// The server would show each draft on a page of its own, as it must without scripts.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches("[data-reply-script]")) return;
  for (const field of target.querySelectorAll("[data-reply] textarea")) formData.delete(field.name);
});

function adopt() {
  for (const form of document.querySelectorAll("form[data-reply-script]")) restore(form);
}

// What was typed before this file had loaded.
for (const box of document.querySelectorAll("form[data-reply-script] [data-reply]")) if (fieldOf(box).value) keep(box);
new MutationObserver(adopt).observe(document, { childList: true, subtree: true });
adopt();
