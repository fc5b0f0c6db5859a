// Keeps the list fresh, and sends its buttons without leaving the page. The server draws every card.
// One file, so that a storage which hashes file names has no import to rewrite.

const page = document.querySelector("[data-belfry-inbox]");
const form = page.querySelector("form");
const notice = form.querySelector(".belfry-notice");
const PAGE_SIZE = 25;
const MENU_MARGIN = 72; // Room for a host's fixed bars.
// Relative times age by the minute. Without a bell on the page, this is also the only news.
const REFRESH_MS = 60_000;
const POLL_MS = 10_000;

const bell = document.querySelector("[data-belfry-bell]");
const badgeOf = ({ dataset }) => ({ count: Number(dataset.count), version: Number(dataset.version) });

let latest = badgeOf(bell ?? form); // The bell is drawn after the list is read, so it may be ahead.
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
  const known = latest;
  const response = await fetch(url, {
    ...options,
    headers: { "Notifications-List-Only": "true" },
    cache: "no-store",
    signal: AbortSignal.timeout(30_000),
  });
  if (!response.ok || !response.headers.has("Notifications-List-Only")) throw response;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("form");
  if (latest === known || badgeOf(fresh).version > latest.version) latest = badgeOf(fresh);
  return fresh;
}

/** What arrives while the list is fetched would push cards off its end, so that calls for a longer one. */
async function fetchWholeList(triesLeft = 2) {
  const url = listUrl();
  const fresh = await fetchList(url);
  return triesLeft && listUrl() !== url ? fetchWholeList(triesLeft - 1) : fresh;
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
  document.dispatchEvent(new CustomEvent("notifications:badge", { detail: badgeOf(fresh) }));
}

const isBehind = () => latest.version > Number(form.dataset.version);
const isDue = () => isBehind() || Date.now() - refreshedAt >= (bell ? REFRESH_MS : POLL_MS);

function refreshIfDue() {
  if (refreshWaiting || document.hidden || !isDue()) return;
  refreshWaiting = true;
  queue = queue.then(async () => {
    refreshWaiting = false;
    // After a failure the list is still due, so the timer tries again.
    if (isDue()) await fetchWholeList().then(show, () => {});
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
  if (detail.version > latest.version) latest = detail;
  refreshIfDue();
});
// Someone else has signed in, or nobody is: this list and its version are not theirs.
document.addEventListener("notifications:user", () => location.reload());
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

// Bringing the list in line with a fresh copy, while leaving focus, scroll and open menus as they are.

const CONTROLS = "a, button, summary";
// Each part as the server drew it. The live element differs from that once a menu is open.
const drawn = new WeakMap();

const cardsOf = (form) => [...form.querySelector(".belfry-cards").children];
const partsOf = (form) => new Map([...form.querySelectorAll("[data-key]")].map((part) => [part.dataset.key, part]));

function remember(form) {
  for (const part of partsOf(form).values()) drawn.set(part, part.outerHTML);
}

/** Returns the newest card that has arrived, if any has. */
function update(form, fresh) {
  remember(fresh);
  const restoreFocus = holdFocus(form);
  const restoreScroll = holdScroll(form, fresh);
  const before = partsOf(form);
  const after = partsOf(fresh);
  const order = cardsOf(fresh).map((card) => card.dataset.key);

  for (const [key, part] of before) {
    const successor = after.get(key);
    if (!successor) part.remove();
    else if (drawn.get(successor) === drawn.get(part)) after.set(key, part);
    else {
      if (part.querySelector("details[open]")) successor.querySelector("details").open = true;
      part.replaceWith(successor);
    }
  }

  const list = form.querySelector(".belfry-cards");
  order.forEach((key, index) => {
    if (list.children[index] !== after.get(key)) list.insertBefore(after.get(key), list.children[index] ?? null);
  });
  restoreScroll();
  restoreFocus();

  // Cards that appear further down are older ones, filling the page.
  const firstKnown = order.findIndex((key) => before.has(key));
  const arrived = cardsOf(form)
    .slice(0, firstKnown < 0 ? undefined : firstKnown)
    .filter((card) => card.matches(".belfry-unread"));
  for (const card of arrived) card.classList.add("belfry-arrived");
  return arrived[0];
}

/** Focus returns to the same control, or to that of the nearest card if its own has gone. */
function holdFocus(form) {
  const focused = document.activeElement;
  const part = focused.closest("[data-key]");
  if (!form.contains(part)) return () => {};
  const control = [...part.querySelectorAll(CONTROLS)].indexOf(focused);
  const place = cardsOf(form).indexOf(part);
  return () => {
    if (document.activeElement === focused) return;
    const cards = cardsOf(form);
    const home = partsOf(form).get(part.dataset.key) ?? cards[place] ?? cards.at(-1);
    const target = home?.querySelectorAll(CONTROLS)[control];
    target?.focus({ preventScroll: true });
    if (document.activeElement !== target) form.parentElement.querySelector("h1").focus({ preventScroll: true });
  };
}

/** Once the top of the list is out of view, the first card in view stays where it is. */
function holdScroll(form, fresh) {
  const top = (element) => element.getBoundingClientRect().top;
  const staying = partsOf(fresh);
  const scroller = scrollerOf(form);
  const edge = scroller === document.scrollingElement ? 0 : top(scroller);
  const cards = cardsOf(form);
  // A bundle that has grown moves to the top, and must not take the view along.
  const rising = cardsOf(fresh)[0]?.dataset.key;
  const anchor = cards.find((card) => top(card) >= edge && staying.has(card.dataset.key) && card.dataset.key !== rising);
  if (!anchor || top(cards[0]) >= edge) return () => {};
  const was = top(anchor);
  return () => scroller.scrollBy({ top: top(partsOf(form).get(anchor.dataset.key)) - was, behavior: "instant" });
}

function scrollerOf(element) {
  while (element && !element.scrollTop) element = element.parentElement;
  return element ?? document.scrollingElement;
}

remember(form);
refreshIfDue();
