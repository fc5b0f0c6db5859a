// Keeps the list fresh, and sends its buttons without leaving the page. The server draws every card.
import { remember, update } from "./list.js";

const page = document.querySelector("[data-belfry-inbox]");
const form = page.querySelector("form");
const notice = form.querySelector(".belfry-notice");
const PAGE_SIZE = 25;
const MENU_MARGIN = 72; // Room for a host's fixed bars.
// Relative times age by the minute. Without a bell on the page, this is also the only news.
const REFRESH_MS = 60_000;
const POLL_MS = 10_000;

let latest = { count: Number(form.dataset.count), version: Number(form.dataset.version) };
let heardBell = false;
let refreshedAt = Date.now();
let refreshWaiting = false;
// One request at a time, so that an older list never replaces a newer one.
let queue = Promise.resolve();

/** This list's address, asking for enough cards that those which have arrived push none off the end. */
function listUrl() {
  const url = new URL(form.elements.next.value, location.href);
  const arrived = Math.max(0, latest.count - Number(form.dataset.count));
  url.searchParams.set("limit", Math.max(PAGE_SIZE, form.querySelectorAll(".belfry-card").length + arrived));
  return url.pathname + url.search;
}

async function fetchList(url, options) {
  const response = await fetch(url, {
    ...options,
    headers: { "Notifications-List-Only": "true" },
    cache: "no-store",
    signal: AbortSignal.timeout(30_000),
  });
  if (!response.ok || !response.headers.has("Notifications-List-Only")) throw response;
  return new DOMParser().parseFromString(await response.text(), "text/html").querySelector("form");
}

function show(fresh) {
  const arrived = update(form, fresh);
  Object.assign(form.dataset, fresh.dataset);
  form.elements.csrfmiddlewaretoken.value = fresh.elements.csrfmiddlewaretoken.value;
  refreshedAt = Date.now();
  if (arrived) {
    const text = arrived.querySelector(".belfry-text").textContent;
    page.querySelector("[data-announcer]").textContent = `${page.dataset.arrived} ${text}`;
  }
  const detail = { count: Number(fresh.dataset.count), version: Number(fresh.dataset.version) };
  if (detail.version >= latest.version) latest = detail;
  document.dispatchEvent(new CustomEvent("notifications:badge", { detail }));
}

const isBehind = () => latest.version > Number(form.dataset.version);
const isDue = () => isBehind() || Date.now() - refreshedAt >= (heardBell ? REFRESH_MS : POLL_MS);

function refreshIfDue() {
  if (refreshWaiting || document.hidden || !isDue()) return;
  refreshWaiting = true;
  queue = queue.then(async () => {
    refreshWaiting = false;
    // After a failure the list is still due, so the timer tries again.
    if (isDue()) await fetchList(listUrl()).then(show, () => {});
  });
}

function say(text) {
  notice.textContent = text;
  for (const fading of notice.getAnimations()) {
    fading.cancel();
    fading.play();
  }
}

function closeMenus(except) {
  for (const menu of form.querySelectorAll("details[open]")) {
    if (menu.contains(except)) continue;
    if (menu.contains(document.activeElement)) menu.firstElementChild.focus({ preventScroll: true });
    menu.open = false;
  }
}

form.addEventListener("submit", (event) => {
  const { name, value } = event.submitter;
  if (!name) return; // A card itself: the browser follows it to its link.
  event.preventDefault();
  closeMenus();
  queue = queue.then(async () => {
    const body = new URLSearchParams(new FormData(form));
    body.set(name, value);
    body.set("next", listUrl());
    try {
      const fresh = await fetchList(form.action, { method: "POST", body });
      show(fresh);
      say(fresh.querySelector(".belfry-notice").textContent);
    } catch (failure) {
      // The login has ended or changed: loading the page leads to signing in, or to a new token.
      if (failure.redirected || failure.status === 403) location.reload();
      else say(page.dataset.failed);
    }
  });
});

// A card is a button, so that it works without scripts. It still opens in a new tab as a link would.
for (const type of ["click", "auxclick"]) {
  form.addEventListener(type, (event) => {
    const card = event.target.closest(".belfry-open");
    if (!card || !(event.button === 1 || (event.button === 0 && (event.ctrlKey || event.metaKey)))) return;
    event.preventDefault();
    window.open(card.formAction, "_blank", "noopener");
  });
}

// A menu opens upwards where there is more room above. `toggle` doesn't bubble, so it is captured.
form.addEventListener(
  "toggle",
  ({ target: menu }) => {
    const { top, bottom } = menu.getBoundingClientRect();
    const height = menu.lastElementChild.offsetHeight + MENU_MARGIN;
    menu.classList.toggle("belfry-upwards", menu.open && bottom + height > innerHeight && top > height);
  },
  true,
);
document.addEventListener("click", (event) => closeMenus(event.target));
document.addEventListener("focusin", (event) => form.contains(event.target) && closeMenus(event.target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus());

form.addEventListener("pointerover", ({ target }) => {
  if (!target.matches("time")) return;
  target.title = new Date(target.dateTime).toLocaleString(document.documentElement.lang || undefined);
});

document.addEventListener("notifications:unread", ({ detail }) => {
  heardBell = true;
  if (detail.version > latest.version) latest = detail;
  refreshIfDue();
});
document.addEventListener("visibilitychange", refreshIfDue);
setInterval(refreshIfDue, POLL_MS / 2);

// Going back shows the page as it was left, with the card that was opened still unread.
addEventListener("pageshow", (event) => {
  if (!event.persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  refreshedAt = 0;
  refreshIfDue();
});

// The service worker reuses this tab for a push that was clicked.
navigator.serviceWorker?.addEventListener("message", ({ data }) => {
  if (data?.belfryOpen) location.assign(data.belfryOpen);
});

remember(form);
