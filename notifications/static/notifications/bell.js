// Keeps the bell and the tab's title fresh. Of a browser's tabs only one, the leader, holds the event
// stream, since a browser allows a host only six connections. The others hear from it.
// One file, so that a storage which hashes file names has no import to rewrite.

const MAX_SHOWN = 99;
const TICK_MS = 2000;
const ANSWER_MS = 250; // for a leader to answer a new tab
const PATIENCE_MS = 1500; // for a leader that was there before
const SILENCE_MS = 30000; // The server writes at least every 20 seconds.
const SLEEP_MS = 10000;
const MAX_BACKOFF_MS = 8000;

const bells = () => document.querySelectorAll("[data-belfry-bell]");
const drawn = bells()[0].dataset;
const tabs = new BroadcastChannel(`belfry:${drawn.events}`);

// What this tab shows. `inbox` stands for the user, and is null after sign-out. A bell from a cached
// fragment has an empty one until the server has said who is looking.

let shown = { inbox: drawn.inbox, count: Number(drawn.count), version: Number(drawn.version) };
let shownAt = Date.now();
let announced = false;
let titlePrefix = "";

function draw() {
  const { inbox, count, version } = shown;
  const text = count > MAX_SHOWN ? `${MAX_SHOWN}+` : String(count || "");
  for (const bell of bells()) {
    Object.assign(bell.dataset, { count, version }, inbox && { inbox });
    bell.setAttribute("aria-label", label());
    Object.assign(bell.querySelector("[data-belfry-count]"), { textContent: text, hidden: !count });
  }
  const prefixed = `${document.title} `.startsWith(titlePrefix);
  const title = document.title.slice(prefixed ? titlePrefix.length : 0);
  titlePrefix = count ? `(${text}) ` : "";
  document.title = titlePrefix + title;
}

function label() {
  return shown.count ? drawn.unreadLabel.replace("{count}", shown.count) : drawn.emptyLabel;
}

// `askedAt` is when the connection that brought the badge was opened. An older version is believed only
// from one opened after the newer was shown, which means that the database has been restored.
function show({ inbox, count, version, askedAt = 0 }) {
  const before = shown;
  const sameUser = inbox === before.inbox;
  if ((!sameUser || version < before.version) && askedAt <= shownAt) return;
  if (announced && sameUser && version === before.version && count === before.count) return;
  announced = true;
  shown = { inbox, count, version };
  shownAt = sameUser ? Date.now() : askedAt;
  draw();
  const status = document.querySelector("[data-belfry-bell-status]");
  const wasBlank = before.inbox === "";
  if (status) status.textContent = count > before.count && !wasBlank ? label() : "";
  if (!sameUser && !wasBlank) dispatch("notifications:user", { signedIn: inbox !== null });
  if (inbox !== null) dispatch("notifications:unread", { count, version });
}

function dispatch(name, detail) {
  document.dispatchEvent(new CustomEvent(name, { detail }));
}

// The stream. It is read with fetch, because EventSource hides the status, the headers and the heartbeats.

let connection = null;
let reconnectTimer;
let failures = 0;
let heardAt = 0;
let latest = null;

async function connect() {
  disconnect();
  const mine = (connection = new AbortController());
  const askedAt = (heardAt = Date.now());
  let retryMs = null;
  let worked = false;
  try {
    const response = await fetch(drawn.events, {
      headers: { Accept: "text/event-stream" },
      cache: "no-store",
      signal: mine.signal,
    });
    if (response.status === 401) return share({ inbox: null, count: 0, version: 0, askedAt });
    const inbox = response.headers.get("X-Inbox");
    if (!inbox) throw new Error("This is not the event stream.");
    for await (const fields of eventsOf(response)) {
      if (fields.retry) retryMs = Number(fields.retry);
      if (fields.event !== "notifications.unread") continue;
      worked = true;
      failures = 0;
      share({ inbox, count: JSON.parse(fields.data).count, version: Number(fields.id), askedAt });
    }
  } catch {
    // Offline, cut off or refused: all end in another try.
  } finally {
    mine.abort();
    if (connection === mine) {
      connection = null;
      const backoffMs = Math.min(1000 * 2 ** failures++, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
      if (shown.inbox !== null) reconnectTimer = setTimeout(connect, (worked && retryMs) || backoffMs);
    }
  }
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    heardAt = Date.now();
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) yield Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/)));
  }
}

function disconnect() {
  clearTimeout(reconnectTimer);
  connection?.abort();
  connection = null;
}

function share(badge) {
  latest = badge;
  show(badge);
  tabs.postMessage({ term, badge });
}

// The choice of a leader. Web Locks would do, but plain-http origins don't have them. A tab asks, and leads
// if nobody answers; of two leaders the later stays. Answers need no timer, which hidden tabs are short of.

let term = null; // when this tab began to lead, if it leads
let electionTimer = null;

function ask(waitMs) {
  electionTimer ??= setTimeout(lead, waitMs);
  tabs.postMessage({ asking: true });
}

function lead() {
  resign();
  term = Date.now() + Math.random();
  tabs.postMessage({ term });
  reconnectTimer = setTimeout(connect, 50); // Time to hear of a rival.
}

function resign() {
  disconnect();
  clearTimeout(electionTimer);
  term = latest = electionTimer = null;
}

tabs.onmessage = ({ data }) => {
  if (data.badge) show(data.badge);
  if (data.term) {
    if (term > data.term) return tabs.postMessage({ term });
    resign();
    // This page was drawn after the leader connected, and for another user: its stream is out of date.
    if (data.badge && data.badge.inbox !== shown.inbox && data.term < shownAt) lead();
  } else if (data.asking && term) {
    tabs.postMessage({ term, badge: latest });
  } else if (data.leaving && shown.inbox !== null) {
    ask(Math.random() * ANSWER_MS);
  }
};

let checkedAt = Date.now();

function check() {
  const slept = !document.hidden && Date.now() - checkedAt > SLEEP_MS;
  checkedAt = Date.now();
  if (shown.inbox === null) return;
  if (!term) ask(PATIENCE_MS * (1 + Math.random() / 2));
  else if (slept || (connection && Date.now() - heardAt > SILENCE_MS)) connect();
}

function leave() {
  if (term) tabs.postMessage({ leaving: true });
  resign();
}

document.addEventListener("notifications:badge", ({ detail }) => {
  if (!shown.inbox || !Number.isInteger(detail?.count) || !Number.isInteger(detail.version)) return;
  const badge = { inbox: shown.inbox, count: detail.count, version: detail.version };
  show(badge);
  tabs.postMessage({ badge });
});
document.addEventListener("visibilitychange", () => document.hidden || check());
document.addEventListener("freeze", leave);
addEventListener("pagehide", leave);
addEventListener("pageshow", ({ persisted }) => persisted && lead());
addEventListener("online", () => term && shown.inbox !== null && connect());
setInterval(check, TICK_MS);

draw();
ask(ANSWER_MS);
