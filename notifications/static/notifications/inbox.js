// The list of cards, on the inbox page and in the bell's panel. It stays fresh, and its buttons act in place.
// The server draws every card, so that a host's templates and translations apply.

const PART = "Notifications-List-Only";
// Relative times age by the minute. Without a bell on the page, polling is the only way to hear of changes.
const REFRESH_MS = 60_000;
const POLL_MS = 10_000;
const DOUBLE_TAP = { ms: 500, px: 30 };
const REACTION_MS = 500; // for a user to see that a control has moved, and not to press what has taken its place
const LIFT_MS = 300; // A finger's click comes after the finger has left.
const EDGE = 8; // between a menu or the panel and the edge of the window
const TEXTS = ".belfry-text, .belfry-body";
const CONTROLS = "a, button, summary";

const theBell = () => document.querySelector("[data-belfry-bell]");
const badgeOf = ({ dataset }) => ({ count: Number(dataset.count), version: Number(dataset.version) });
const cardsOf = (form) => [...form.querySelector(".belfry-cards").children];
const keysOf = (form) => cardsOf(form).map((card) => card.dataset.key);
const partsOf = (form) => new Map([...form.querySelectorAll("[data-key]")].map((part) => [part.dataset.key, part]));
/** A card's reply box, if it holds a text or the caret. */
const boxInUse = (card) => card.querySelector(":scope > .belfry-reply:has(textarea:is(:focus, :not(:placeholder-shown)))");

/** The list or the whole panel, as an element. Throws the response if it is anything else. */
async function fetchPart(part, url, options) {
  const signal = AbortSignal.timeout(30_000);
  const response = await fetch(url, { ...options, headers: { [PART]: part }, cache: "no-store", signal });
  if (!response.ok || !response.headers.has(PART)) throw response;
  return new DOMParser().parseFromString(await response.text(), "text/html").body;
}

class List {
  #queue = Promise.resolve(); // One request at a time, so that an older list never replaces a newer one.
  #drawn = new WeakMap(); // Each part as the server drew it. The live element differs once a menu is open.
  #refreshedAt = Date.now();
  #refreshWaiting = false;
  #lastPress = null;
  #pointer = null; // the last event of a mouse or a finger that is on the list
  #leaving;
  #heldBack = null; // the newest list, while showing all of it would move the card that is pointed at

  constructor(root, part) {
    this.root = root;
    this.part = part;
    this.form = root.querySelector("form");
    // The bell is drawn after the list is read, so it may be ahead.
    const [own, bells] = [this.form, theBell() ?? this.form].map(badgeOf);
    this.latest = bells.version > own.version ? bells : own;
    this.#remember(this.form);
    this.#tellBell();
    root.addEventListener("click", (event) => this.#dropSecondTap(event), true);
    root.addEventListener("click", (event) => this.#click(event));
    root.addEventListener("auxclick", (event) => this.#click(event));
    root.addEventListener("submit", (event) => this.#submit(event));
    root.addEventListener("keydown", (event) => this.#key(event));
    root.addEventListener("focusin", (event) => closeMenus(event.target));
    root.addEventListener("pointerover", ({ target }) => addTooltip(target));
    for (const type of ["pointermove", "pointerdown"]) root.addEventListener(type, (event) => this.#point(event));
    root.addEventListener("pointerleave", () => (this.#leaving = setTimeout(() => this.#point(null), LIFT_MS)));
    root.addEventListener("toggle", ({ target }) => placeMenu(target), true); // It doesn't bubble.
    root.addEventListener("belfry:replied", (event) => this.#replied(event));
    loadReplyScript(this.form);
  }

  // Staying fresh

  hear(badge) {
    if (badge.version > this.latest.version) this.latest = badge;
    this.refreshIfDue();
  }

  refreshIfDue() {
    if (this.#refreshWaiting || !this.#isDue()) return;
    this.#refreshWaiting = true;
    this.#inTurn(async () => {
      this.#refreshWaiting = false;
      // After a failure the list is still due, so the timer tries again.
      if (this.#isDue()) this.#show(await this.#fetchWhole());
    });
  }

  #isDue() {
    if (document.hidden || !this.root.isConnected) return false;
    const isBehind = this.latest.version > Number(this.form.dataset.version);
    return isBehind || Date.now() - this.#refreshedAt >= (theBell() ? REFRESH_MS : POLL_MS);
  }

  #inTurn(step, onFailure = () => {}) {
    this.#queue = this.#queue.then(step).catch(onFailure);
  }

  /** This list's address, asking for enough cards that those which have arrived push none off the end. */
  #url() {
    const url = new URL(this.form.elements.next.value, location.href);
    const arrived = Math.max(0, this.latest.count - Number(this.form.dataset.count));
    const known = cardsOf(this.#heldBack ?? this.form).length;
    url.searchParams.set("limit", Math.max(this.form.dataset.size ?? 25, known + arrived));
    return url.pathname + url.search;
  }

  async #fetch(url, options) {
    const known = this.latest;
    const fresh = (await fetchPart(this.part, url, options)).querySelector("form");
    if (this.latest === known || badgeOf(fresh).version > this.latest.version) this.latest = badgeOf(fresh);
    return fresh;
  }

  /** What arrives while the list is fetched would push cards off its end, so that calls for a longer one. */
  async #fetchWhole(triesLeft = 2) {
    const url = this.#url();
    const fresh = await this.#fetch(`${url}&background=true`); // It must not keep an idle login alive.
    const isFull = fresh.querySelector("[rel=next]");
    return triesLeft && isFull && this.#url() !== url ? this.#fetchWhole(triesLeft - 1) : fresh;
  }

  /** `pressed` is the card whose button led here, which the user expects to change or go. */
  #show(fresh, pressed) {
    // Another user has signed in, or another tenant is current.
    if (fresh.dataset.inbox !== this.form.dataset.inbox) return startOver();
    const isSameList = fresh.elements.next.value === this.form.elements.next.value;
    Object.assign(this.form.dataset, fresh.dataset);
    this.form.elements.csrfmiddlewaretoken.value = fresh.elements.csrfmiddlewaretoken.value;
    // Another list gets its drafts from reply.js.
    const inUse = isSameList ? cardsOf(this.form).filter(boxInUse) : [];
    keepPlaces(this.form, fresh, inUse);
    const order = (isSameList && this.#pointedCard() && orderInPlace(this.form, fresh, pressed)) || keysOf(fresh);
    const hasUnseen = keysOf(fresh).some((key) => !order.includes(key)) || order[0] !== keysOf(fresh)[0];
    this.#heldBack = String(order) === String(keysOf(fresh)) ? null : fresh.cloneNode(true);
    // "Mark all read" must spare what is held back.
    const readAll = fresh.elements["read-all"];
    if (readAll && hasUnseen) readAll.value = this.form.elements["read-all"]?.value ?? 0;
    const arrived = guardMoves(this.form, () => this.#update(fresh, order, pressed, inUse));
    const waitsOnTop = this.#heldBack && !order.includes(keysOf(this.#heldBack)[0] ?? order[0]);
    this.form.querySelector(".belfry-toolbar").classList.toggle("belfry-holding", Boolean(waitsOnTop));
    this.#refreshedAt = Date.now();
    this.#tellBell();
    loadReplyScript(this.form);
    if (!isSameList || !arrived.length) return;
    for (const card of arrived) card.classList.add("belfry-arrived");
    const text = (arrived[0].querySelector(".belfry-text") ?? arrived[0]).textContent;
    this.root.querySelector("[data-announcer]").textContent = `${this.root.dataset.arrived} ${text}`;
  }

  #point(event) {
    clearTimeout(this.#leaving);
    this.#pointer = event;
    const card = this.#pointedCard();
    const released = [...this.form.querySelectorAll(".belfry-pinned")].filter((part) => !isAbove(part, card));
    if (released.length) guardMoves(this.form, () => released.forEach((part) => pin(part, null)));
    if (this.#heldBack && !card) this.#show(this.#heldBack);
  }

  #pointedCard() {
    const target = this.#pointer && document.elementFromPoint(this.#pointer.clientX, this.#pointer.clientY);
    return this.form.contains(target) ? target.closest(".belfry-card") : null;
  }

  #tellBell() {
    if (this.form.dataset.inbox !== theBell()?.dataset.inbox) return;
    document.dispatchEvent(new CustomEvent("notifications:badge", { detail: badgeOf(this.form) }));
  }

  // Acting

  /** After the first tap another card may lie under the finger. */
  #dropSecondTap(event) {
    if (!event.detail || !event.target.closest(CONTROLS)) return; // A key's click has no detail.
    const last = this.#lastPress;
    const isNear = last && Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < DOUBLE_TAP.px;
    if (isNear && (event.detail === 2 || event.timeStamp - last.timeStamp < DOUBLE_TAP.ms)) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      this.#lastPress = event.target.closest("summary") ? null : event;
    }
  }

  #click(event) {
    const inNewTab = event.button === 1 || event.ctrlKey || event.metaKey || event.shiftKey;
    const card = event.target.closest(".belfry-open");
    const link = event.target.closest("a[data-list]");
    if (event.button > 1) return;
    if (event.target.closest("[data-dismiss]")) {
      this.#say();
    } else if (card && inNewTab) {
      // A card is a button, so that it works without scripts. It still opens in a new tab as a link would.
      event.preventDefault();
      window.open(card.formAction, "_blank", "noopener");
    } else if (link && !inNewTab && this.part === "panel") {
      event.preventDefault();
      this.#inTurn(() => this.#go(link.href), this.#fail);
    }
  }

  async #go(url) {
    this.#show(await this.#fetch(url));
    this.form.querySelector(".belfry-list").scrollTop = 0;
    this.form.querySelector(".belfry-toolbar :is([aria-current], .belfry-back)")?.focus();
  }

  #key(event) {
    if (!["Control", "Meta", "Shift"].includes(event.key)) this.#point(null); // The mouse only lies there.
    if (event.target.matches("textarea")) return; // Enter and Ctrl+Z belong to the text.
    // A key that is held down would act on card after card.
    if (event.repeat && event.key === "Enter") event.preventDefault();
    const undo = this.form.querySelector("button[name=undo]");
    if (undo && event.key === "z" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      undo.click();
    }
  }

  #submit(event) {
    const button = event.submitter;
    const { expands } = button.dataset;
    if (expands) {
      event.preventDefault();
      const card = button.closest(".belfry-card");
      const wasCut = [...button.children].some((line) => line.matches(TEXTS) && line.scrollHeight > line.clientHeight + 1);
      const isOpen = guardMoves(this.form, () => card.classList.toggle("belfry-expanded"));
      // Reading takes a card out of Unread, so there a long one is read only as it is folded again.
      const wouldVanish = isOpen && wasCut && new URL(this.#url(), location.href).searchParams.has("unread");
      if (card.matches(".belfry-unread") && !wouldVanish) this.#send("read", expands, card);
    } else if (button.name && !button.hasAttribute("formaction")) {
      event.preventDefault();
      closeMenus();
      this.#send(button.name, button.value, button.closest(".belfry-card"));
    }
  }

  #send(name, value, card) {
    // Taken now: by its turn the list may show more than the user saw.
    const body = new URLSearchParams(new FormData(this.form));
    body.set(name, value);
    card?.setAttribute("aria-busy", "true");
    this.#inTurn(async () => {
      body.set("next", this.#url());
      const sent = this.#fetch(this.form.getAttribute("action"), { method: "POST", body });
      const fresh = await sent.finally(() => card?.removeAttribute("aria-busy"));
      const notice = [...fresh.querySelector(".belfry-notice").childNodes];
      this.#show(fresh, card);
      this.#say(...notice);
    }, this.#fail);
  }

  #replied(event) {
    event.preventDefault();
    const card = event.target.closest(".belfry-card");
    this.#say(event.detail);
    this.#inTurn(async () => this.#show(await this.#fetch(this.#url()), card));
  }

  #fail = (failure) => {
    // The login has ended or changed: loading the page leads to signing in, or to a new token.
    if (!failure.redirected && failure.status !== 403) this.#say(this.root.dataset.failed);
    else if (this.part === "panel") location.assign(panel?.bell.href ?? this.form.getAttribute("action"));
    else startOver();
  };

  #say(...nodes) {
    const notice = this.form.querySelector(".belfry-notice");
    if (notice.contains(document.activeElement)) this.#heading().focus({ preventScroll: true });
    guardMoves(this.form, () => notice.replaceChildren(...nodes));
    for (const fading of notice.getAnimations()) {
      fading.cancel();
      fading.play();
    }
  }

  #heading() {
    return this.root.querySelector("[data-heading], h1");
  }

  // Bringing the list in line with a fresh copy, while leaving focus, scroll and open menus as they are

  #remember(form) {
    for (const part of partsOf(form).values()) this.#drawn.set(part, part.outerHTML);
  }

  /** Shows the cards that `order` names, and returns the unread ones that have arrived on top. */
  #update(fresh, order, pressed, inUse) {
    const { form } = this;
    this.#remember(fresh);
    const restoreFocus = this.#holdFocus();
    const restoreScroll = holdScroll(form, order);
    const restoreHeights = holdHeights(form, this.#pointedCard(), pressed);
    const before = partsOf(form);
    const after = partsOf(fresh);

    for (const [key, part] of before) {
      const successor = after.get(key);
      if (!successor && !order.includes(key)) part.remove();
      else if (!successor) after.set(key, this.#blank(part));
      else if (this.#drawn.get(successor) === this.#drawn.get(part)) after.set(key, part);
      else {
        if (part.querySelector("details[open]")) successor.querySelector("details")?.toggleAttribute("open", true);
        successor.classList.toggle("belfry-expanded", part.matches(".belfry-expanded"));
        if (inUse.includes(part)) after.set(key, this.#redrawAroundBox(part, successor));
        else part.replaceWith(successor);
      }
    }

    const list = form.querySelector(".belfry-cards");
    order.forEach((key, index) => {
      const card = after.get(key);
      // A card that is moved loses the caret, and a word that is being composed, so the others go around it.
      if (inUse.includes(card) && card.matches(":focus-within")) card.after(...cardsOf(form).slice(index, cardsOf(form).indexOf(card)));
      else if (list.children[index] !== card) list.insertBefore(card, list.children[index] ?? null);
    });
    restoreHeights();
    restoreScroll();
    restoreFocus();

    // Cards that appear further down are older ones, filling the page.
    const firstKnown = order.findIndex((key) => before.has(key));
    const onTop = cardsOf(form).slice(0, firstKnown < 0 ? undefined : firstKnown);
    return onTop.filter((card) => card.matches(".belfry-unread"));
  }

  /** The box stays the same element, with its text, its undo history and the notification that it answers. */
  #redrawAroundBox(card, successor) {
    const box = boxInUse(card);
    successor.querySelector(".belfry-reply")?.remove();
    for (const node of [...card.childNodes]) if (node !== box) node.remove();
    box.before(...successor.childNodes);
    card.className = successor.className;
    card.style.height = "";
    // Not as drawn, so that the box is renewed once it is empty.
    this.#drawn.delete(card);
    return card;
  }

  /** A card that has gone may hold withdrawn text, so only its place stays. */
  #blank(card) {
    card.style.height = `${heightOf(card)}px`;
    card.className = "belfry-card";
    card.replaceChildren();
    this.#drawn.delete(card);
    return card;
  }

  /** Focus returns to the same control, or to that of the nearest card if its own has gone. */
  #holdFocus() {
    const { form } = this;
    const focused = document.activeElement;
    const part = focused.closest("[data-key]");
    if (!form.contains(part)) return () => {};
    const control = [...part.querySelectorAll(CONTROLS)].indexOf(focused);
    const place = cardsOf(form).indexOf(part);
    return () => {
      if (document.activeElement === focused) return;
      const cards = cardsOf(form);
      const home = partsOf(form).get(part.dataset.key) ?? cards[place] ?? cards.at(-1);
      const controls = home?.querySelectorAll(CONTROLS) ?? [];
      // Never another card's answer or Send button, where a second Enter would answer what was not read.
      const same = ["answer", "reply"].includes(focused.name) && home?.dataset.key !== part.dataset.key ? null : controls[control];
      for (const target of [same, controls[0], this.#heading()]) {
        target?.focus({ preventScroll: true });
        if (document.activeElement === target) return;
      }
    };
  }
}

// Replies that are being written

/** Only a list with a reply box, or a tab with a draft, needs reply.js. */
function loadReplyScript(form) {
  const { replyScript } = form.dataset; // The page names the file, as a storage may have hashed its name.
  const hasDraft = () => Object.keys(sessionStorage).some((name) => name.startsWith("belfry:reply:"));
  if (replyScript && (form.querySelector("[data-reply]") || hasDraft())) import(replyScript);
}

/** A reply that is being written keeps its place in the list, even when its card has gone. */
function keepPlaces(form, fresh, inUse) {
  for (const earlier of fresh.querySelectorAll(".belfry-unsent")) earlier.remove();
  const shown = keysOf(form);
  for (const { dataset: { key } } of inUse) {
    if (keysOf(fresh).includes(key)) continue;
    const place = Object.assign(document.createElement("li"), { className: "belfry-card belfry-unsent" });
    place.dataset.key = key;
    const next = cardsOf(fresh).find(({ dataset }) => dataset.key === shown[shown.indexOf(key) + 1]);
    fresh.querySelector(".belfry-cards").insertBefore(place, next ?? null);
  }
}

// Keeping still what the user aims at

/** An order in which no card gives way to another: new ones come only below, and only `pressed` may go. */
function orderInPlace(form, fresh, pressed) {
  const [shown, newest] = [keysOf(form), keysOf(fresh)];
  const staying = shown.filter((key) => newest.includes(key) || key !== pressed?.dataset.key);
  // What arrives out of view moves nothing, since the list scrolls along.
  const above = isScrolled(form) ? newest.slice(0, Math.max(0, newest.indexOf(staying[0]))) : [];
  const below = newest.slice(newest.findLastIndex((key) => staying.includes(key)) + 1);
  const isInPlace = staying.some((key) => newest.includes(key));
  return [...above.filter((key) => !staying.includes(key)), ...staying, ...(isInPlace || !staying.length ? below : [])];
}

/** Makes a change, after which each control that has moved, or means something else, briefly takes no click. */
function guardMoves(form, change) {
  const before = new Set(placesOf(form).values());
  const result = change();
  for (const [control, place] of placesOf(form)) if (!before.has(place)) guard(control);
  return result;
}

const guard = (element) => element.animate({ pointerEvents: ["none", "none"] }, REACTION_MS);

function placesOf(form) {
  const placeOf = (control) => {
    const { x, y } = control.getBoundingClientRect();
    const card = control.closest(".belfry-card");
    const about = [...(card?.querySelectorAll(TEXTS) ?? [])].map((line) => line.textContent);
    return JSON.stringify([Math.round(x / 4), Math.round(y / 4), card?.dataset.key, about, control.name, control.value]);
  };
  const visible = [...form.querySelectorAll(CONTROLS)].filter((control) => control.offsetWidth);
  return new Map(visible.map((control) => [control, placeOf(control)]));
}

const topOf = (element) => element.getBoundingClientRect().top;
const heightOf = (element) => element.getBoundingClientRect().height;
const isAbove = (part, card) => card && topOf(part) < topOf(card);

function pin(part, height) {
  part.classList.toggle("belfry-pinned", height !== null);
  part.style.height = height === null ? "" : `${height}px`;
}

/** What is in view above the card that is pointed at keeps its height, as when a card becomes a bundle. */
function holdHeights(form, card, pressed) {
  const isHeld = (part) => part !== pressed && isAbove(part, card) && topOf(part) >= edgeOf(form);
  const heights = [...partsOf(form).values()].filter(isHeld).map((part) => [part.dataset.key, heightOf(part)]);
  return () => {
    const parts = partsOf(form);
    for (const [key, height] of heights) {
      if (parts.has(key) && Math.abs(heightOf(parts.get(key)) - height) > 1) pin(parts.get(key), height);
    }
  };
}

/** Where the cards scroll out of view. */
function edgeOf(form) {
  const scroller = scrollerOf(form.querySelector(".belfry-cards"));
  return scroller === document.scrollingElement ? 0 : topOf(scroller);
}

const isScrolled = (form) => topOf(form.querySelector(".belfry-cards")) < edgeOf(form);

/** Once the top of the list is out of view, the first card in view stays where it is. */
function holdScroll(form, order) {
  const [scroller, edge] = [scrollerOf(form.querySelector(".belfry-cards")), edgeOf(form)];
  // A bundle that has grown moves to the top, and must not take the view along.
  const anchor = cardsOf(form).find((card) => topOf(card) >= edge && order.indexOf(card.dataset.key) > 0);
  if (!anchor || !isScrolled(form)) return () => {};
  const was = topOf(anchor);
  return () => scroller.scrollBy({ top: topOf(partsOf(form).get(anchor.dataset.key)) - was, behavior: "instant" });
}

function scrollerOf(element) {
  while (element && !element.scrollTop && !element.matches("dialog")) element = element.parentElement;
  return element ?? document.scrollingElement;
}

function addTooltip(target) {
  const language = target.closest("[lang]")?.lang || undefined;
  if (target.matches("time")) target.title = new Date(target.dateTime).toLocaleString(language);
  const icon = target.closest(".belfry-round");
  if (icon) icon.title = icon.ariaLabel;
}

// Menus

/** Returns whether any was open. */
function closeMenus(except) {
  const open = [...document.querySelectorAll(".belfry-menu[open]")].filter((menu) => !menu.contains(except));
  for (const menu of open) {
    if (menu.contains(document.activeElement)) menu.firstElementChild.focus({ preventScroll: true });
    menu.open = false;
  }
  return open.length > 0;
}

/** A menu opens upwards where there is more room above. In the panel it floats, or the list would clip it. */
function placeMenu(menu) {
  if (!menu.matches(".belfry-menu[open]")) return;
  const { top, bottom, left, right } = menu.getBoundingClientRect();
  const box = menu.lastElementChild;
  const room = menu.closest("dialog") ? EDGE : 72; // A host's page may have fixed bars.
  const upwards = bottom + box.offsetHeight + room > innerHeight && top > box.offsetHeight + room;
  if (!menu.closest("dialog")) return menu.classList.toggle("belfry-upwards", upwards);
  const x = menu.matches(":dir(rtl)") ? left : right - box.offsetWidth;
  const y = upwards ? top - box.offsetHeight : Math.min(bottom, innerHeight - box.offsetHeight - EDGE);
  Object.assign(box.style, { position: "fixed", inset: `${y}px auto auto ${x}px` });
}

// The bell's panel

let page = null;
let panel = null; // {dialog, bell, list}

/** Each opening makes a new panel: it starts with the newest cards, and a closed one leaves no text in the page. */
function openPanel(bell) {
  closePanel();
  const dialog = Object.assign(document.createElement("dialog"), { className: "belfry belfry-popup" });
  const made = (panel = { dialog, bell, list: null });
  dialog.ariaLabel = bell.dataset.emptyLabel;
  dialog.setAttribute("hx-boost", "false");
  dialog.setAttribute("hx-history", "false");
  dialog.dataset.turbo = "false";
  dialog.addEventListener("close", () => panel === made && closePanel());
  dialog.addEventListener("click", ({ target, detail }) => {
    // A click on the dialog itself is one on its backdrop, which also covers the bell.
    if ((target === dialog && detail < 2) || target.closest("[data-close]")) closePanel();
    else if (target.closest("[data-retry]")) fillPanel(made);
  });
  dialog.addEventListener("wheel", ({ target }) => target.closest(".belfry-menu") || closeMenus(), { passive: true });
  document.body.append(dialog);
  dialog.showModal();
  bell.ariaExpanded = "true";
  placePanel();
  fillPanel(made);
}

async function fillPanel(made) {
  const { dialog, bell } = made;
  dialog.replaceChildren();
  try {
    const frame = (await fetchPart("panel", bell.href)).firstElementChild;
    if (panel !== made) return;
    dialog.replaceChildren(frame);
    made.list = new List(frame, "panel");
    guard(frame.querySelector(".belfry-cards"));
  } catch (failure) {
    // The page knows what to do about an ended login. The bell may have noticed it first, and closed the panel.
    if (failure.status < 500 || failure.redirected) return location.assign(bell.href);
    if (panel !== made) return;
    dialog.replaceChildren(document.querySelector("[data-belfry-unreachable]").content.cloneNode(true));
  }
  dialog.querySelector("[data-heading]").focus();
}

function closePanel() {
  if (!panel) return;
  const { dialog, bell } = panel;
  panel = null;
  dialog.close(); // This gives the focus back.
  dialog.remove();
  bell.ariaExpanded = "false";
}

/** Under the bell or above it, towards the middle of the window. On a phone the stylesheet overrules this. */
function placePanel() {
  if (!panel) return;
  const { dialog, bell } = panel;
  const { top, bottom, left, right } = bell.getBoundingClientRect();
  const width = document.documentElement.clientWidth;
  const wanted = left + right > width ? right + EDGE - dialog.offsetWidth : left - EDGE;
  const below = top + bottom < innerHeight;
  const place = {
    x: `${Math.max(EDGE, Math.min(wanted, width - dialog.offsetWidth - EDGE))}px`,
    top: below ? `${bottom + EDGE}px` : "auto",
    bottom: below ? "auto" : `${innerHeight - top + EDGE}px`,
    room: `${(below ? innerHeight - bottom : top) - 3 * EDGE}px`,
  };
  for (const [name, value] of Object.entries(place)) dialog.style.setProperty(`--_${name}`, value);
}

// The document. htmx and Turbo replace its body without running this file again.

const lists = () => [page, panel?.list].filter((list) => list?.root.isConnected);

/** What is shown belongs to a login or a tenant that is no longer the browser's. page.js hears this too. */
function startOver() {
  document.dispatchEvent(new Event("belfry:stale"));
}

function adopt() {
  const root = document.querySelector("[data-belfry-inbox]");
  if (root && root !== page?.root) {
    page = new List(root, "true");
    page.refreshIfDue();
  }
  for (const bell of document.querySelectorAll("[data-belfry-bell][data-panel]:not([aria-haspopup])")) {
    Object.assign(bell, { ariaHasPopup: "dialog", ariaExpanded: "false" });
  }
  // A copy of the panel, restored with a page from their history.
  for (const dialog of document.querySelectorAll(".belfry-popup")) if (dialog !== panel?.dialog) dialog.remove();
}

document.addEventListener("click", (event) => {
  closeMenus(event.target);
  const bell = event.target.closest?.("[data-belfry-bell][data-panel]");
  if (!bell || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  openPanel(bell);
});
// Escape closes a menu first, and the panel only after that.
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus() && event.preventDefault());
document.addEventListener("notifications:unread", ({ detail }) => lists().forEach((list) => list.hear(detail)));
for (const type of ["notifications:user", "belfry:stale"]) document.addEventListener(type, closePanel);
// Back must not show the panel to whoever uses the browser next.
addEventListener("pagehide", closePanel);
document.addEventListener("visibilitychange", () => lists().forEach((list) => list.refreshIfDue()));
setInterval(() => lists().forEach((list) => list.refreshIfDue()), POLL_MS / 2);
addEventListener("resize", placePanel);
addEventListener("scroll", placePanel, { passive: true });

// The service worker reuses a tab on the inbox for a push that was clicked.
navigator.serviceWorker?.addEventListener("message", ({ data }) => {
  if (data?.belfryOpen) location.assign(data.belfryOpen);
});

new MutationObserver(adopt).observe(document, { childList: true, subtree: true });
adopt();
