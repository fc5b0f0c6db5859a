// Makes watch buttons act in place, and fetches those that a cached fragment or an async view could not draw.

const PART = "Notifications-List-Only";
const REACTION_MS = 500; // The second click of a double click would find the opposite button.

/** The button's form, as the server draws it. Throws the response if it is anything else. */
async function fetchForm(url, options) {
  const signal = AbortSignal.timeout(30_000);
  const response = await fetch(url, { ...options, headers: { [PART]: "true" }, cache: "no-store", redirect: "manual", signal });
  if (!response.ok || !response.headers.has(PART)) throw response;
  return new DOMParser().parseFromString(await response.text(), "text/html").querySelector("form");
}

async function press(holder, form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  holder.ariaBusy = "true";
  try {
    const fresh = await fetchForm(form.action, { method: "POST", body });
    // The button itself stays, with the focus, so that a screen reader says its new name.
    const { value, childNodes } = fresh.querySelector("button");
    button.value = value;
    button.replaceChildren(...childNodes);
    button.animate({ pointerEvents: ["none", "none"] }, REACTION_MS);
  } catch {
    // As without a script: the server's page says what is wrong, or leads to signing in.
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name: button.name, value: button.value }));
    form.submit();
    form.lastElementChild.remove();
  } finally {
    holder.ariaBusy = null;
  }
}

// A key that is held down would switch back and forth.
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.closest?.("[data-belfry-watch]")) event.preventDefault();
});
document.addEventListener("submit", (event) => {
  const holder = event.target.closest("[data-belfry-watch]");
  if (!holder || !event.submitter) return;
  event.preventDefault();
  if (!holder.ariaBusy) press(holder, event.target, event.submitter);
});

const asked = new WeakSet();

async function fill(link) {
  asked.add(link);
  const url = new URL(link.href);
  url.searchParams.set("next", location.pathname + location.search);
  url.searchParams.set("background", "true"); // It must not keep an idle login alive.
  try {
    link.replaceWith(await fetchForm(url));
  } catch (failure) {
    const isVisitor = failure.type === "opaqueredirect" || failure.status === 403;
    if (isVisitor) link.parentElement.hidden = true;
    else link.dataset.failed = "";
  }
}

// htmx and Turbo replace the body without running this file again.
function adopt() {
  for (const link of document.querySelectorAll("[data-belfry-watch] > a")) if (!asked.has(link)) fill(link);
}

new MutationObserver(adopt).observe(document, { childList: true, subtree: true });
adopt();
