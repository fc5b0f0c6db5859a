// Brings the list on the page in line with a fresh copy, and leaves focus, scroll and open menus as they are.

const CONTROLS = "a, button, summary";
// Each part as the server drew it. The live element differs from that once a menu is open.
const drawn = new WeakMap();

const cardsOf = (form) => [...form.querySelector(".belfry-cards").children];
const partsOf = (form) => new Map([...form.querySelectorAll("[data-key]")].map((part) => [part.dataset.key, part]));

export function remember(form) {
  for (const part of partsOf(form).values()) drawn.set(part, part.outerHTML);
}

/** Returns the newest card that has arrived, if any has. */
export function update(form, fresh) {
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
