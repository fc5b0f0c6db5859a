// A client of the notifications API for any front end. client.d.ts describes it, and docs/client.md shows its use.

const API_PATH = "/api/notifications";
const REQUEST_TIMEOUT_MS = 30_000;
const SILENCE_MS = 30_000; // The server writes to a stream at least every 20 seconds.
const SLEEP_MS = 10_000;
const MAX_BACKOFF_MS = 8000;
const MAX_OPEN_STREAMS = 3; // of the six HTTP/1.1 connections that a browser allows a host
const CLAIM_MS = 50; // for a new leader to hear of a rival before it connects
const PING_MS = 2000;
const PING_TIMEOUT_MS = 1500;
const HANDOVER_MS = 250;
// No answer, or one from a proxy or a rate limit: the same request may succeed later.
const TEMPORARY = [0, 408, 429, 502, 503, 504];

export class ApiError extends Error {
  name = "ApiError";

  constructor(status, { code = "http_error", detail = `The server answered ${status}.`, errors = [] } = {}) {
    super(detail);
    Object.assign(this, { status, code, errors });
  }
}

const isSignedOut = ({ status, code }) => status === 401 || code === "not_authenticated";
const statusAfter = (error) => (isSignedOut(error) ? "signedOut" : "offline");
// Not `randomUUID`, which a plain-http origin lacks.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const backoffMs = (failures) => Math.min(1000 * 2 ** failures, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);

// Requests

function urlWith(url, query = {}) {
  const target = new URL(url, globalThis.location?.href);
  for (const [name, value] of Object.entries(query)) {
    for (const one of [value ?? []].flat()) target.searchParams.append(name, one);
  }
  return target;
}

const resolveHeaders = async (headers) => new Headers(await (typeof headers === "function" ? headers() : headers));

async function send(url, { method = "GET", query, body, headers, credentials, signal }) {
  const target = urlWith(url, query);
  const sent = await resolveHeaders(headers);
  if (body !== undefined) sent.set("Content-Type", "application/json");
  if (method !== "GET" && !sent.has("X-CSRFToken") && target.hostname === globalThis.location?.hostname) {
    const token = globalThis.document?.cookie.match(/(?:^|; )csrftoken=([^;]+)/)?.[1];
    if (token) sent.set("X-CSRFToken", token);
  }
  const options = { method, headers: sent, body: JSON.stringify(body), cache: "no-store", credentials, signal };
  const response = await fetch(target, options);
  if (!response.ok) throw new ApiError(response.status, (await response.json().catch(() => null)) ?? {});
  return response;
}

export const request = (url, options) => requestAnd((response) => response.json(), url, options);

async function requestAnd(read, url, options) {
  try {
    return await read(await send(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...options }));
  } catch (error) {
    if (error instanceof ApiError) throw error;
    const offline = new ApiError(0, { code: "offline", detail: "The server cannot be reached." });
    throw Object.assign(offline, { cause: error });
  }
}

// The event stream. A browser allows a host only six HTTP/1.1 connections, so all watchers with the same address and
// credentials share one, whichever tab or copy of this module they are in.

export function watchCount({ url, query, headers, credentials, onCount, onStatus = () => {}, retrySignedOut = true }) {
  let shared = null;
  let tenant;
  let confined = false; // by the host, so that only the server knows whether it allows `tenant`
  let closed = false;
  let retryTimer;
  let failures = 0;
  let headersAreFresh = false;
  let lastAskedAt;
  let queue = Promise.resolve(); // Keeps the updates in order while one waits for `headers`.

  function leave() {
    clearTimeout(retryTimer);
    shared?.close();
    shared = null;
  }

  /** Joins the stream for the present credentials, unless it is there already. */
  async function join() {
    try {
      const options = { headers: await resolveHeaders(headers), url: urlWith(url, query), credentials };
      tenant = options.url.searchParams.get("tenant")?.trim();
      // The stream of the whole inbox serves every tenant, since it carries the count of each.
      if (!confined) options.url.searchParams.delete("tenant");
      const name = streamName(options);
      if (closed || name === shared?.name) return;
      leave();
      [failures, headersAreFresh] = [0, true];
      const joined = shareStream(name, { ...options, retrySignedOut, beforeConnect: renewHeaders }, (update, isLeader) => {
        queue = queue.then(() => receive(joined, update, isLeader)).catch(console.error);
      });
      shared = joined;
    } catch (error) {
      if (closed) return;
      leave();
      retryTimer = setTimeout(join, backoffMs(failures++));
      onStatus(statusAfter(error), Date.now());
    }
  }

  /** Runs once for each connection, because a `headers` function may now give another token, or another user's. */
  async function renewHeaders() {
    if (headersAreFresh) headersAreFresh = false;
    else await join();
  }

  async function receive(from, { status, forbidden, count, askedAt }, isLeader) {
    const isNewConnection = askedAt !== lastAskedAt;
    if (from === shared && isNewConnection && !isLeader) await renewHeaders();
    if (from !== shared) return;
    lastAskedAt = askedAt;
    const own = count && (confined ? count : narrow(count, tenant));
    if (tenant && !confined && (forbidden || own === null)) {
      confined = true;
      leave();
      return join();
    }
    if (isNewConnection || status !== "live") onStatus(status, askedAt);
    if (own && !closed) onCount({ ...own, askedAt });
  }

  join();

  return {
    reconnect: () => (shared ? shared.lead() : void join()),
    close() {
      closed = true;
      leave();
    },
  };
}

/** Equal for requests that the server cannot tell apart. It may hold a token: a channel's name cannot be listed. */
function streamName({ url, headers, credentials }) {
  const sendsCookies = credentials === "include" || (credentials !== "omit" && url.origin === globalThis.location?.origin);
  // Django masks a CSRF token anew for each page, and a GET needs none.
  const identifying = [...headers].filter(([name]) => !/[cx]srf/.test(name));
  return JSON.stringify([url.origin, url.pathname.replace(/\/$/, ""), url.search, sendsCookies, identifying]);
}

/** Gives the count that a stream narrowed to `tenant` would, or null if this one is confined to another tenant. */
function narrow(whole, tenant) {
  if (!tenant) return whole;
  // `inbox_tag` in api/access.py makes the tag: the user's, and then any tenant after a colon.
  const [user, confinedTo] = whole.inbox.split(":");
  const inbox = `${user}:${encodeURIComponent(tenant)}`;
  if (confinedTo) return inbox === whole.inbox ? whole : null;
  const { tenants = {} } = whole;
  const elsewhere = Object.entries(tenants).reduce((sum, [id, count]) => (id === tenant ? sum : sum + count), 0);
  return { ...whole, count: whole.count - elsewhere, tenants, inbox };
}

/**
 * Elects a leader among the watchers of `name`, which holds the stream and passes on its updates. Web Locks would do,
 * but plain-http origins don't have them. The newest watcher leads: its new connection gives it the present count, of
 * whoever is signed in now. The others ping the leader, whose answer needs no timer, which hidden tabs are short of.
 */
function shareStream(name, { retrySignedOut, ...options }, onUpdate) {
  const channel = openChannel(`belfry:stream:${name}`, hear);
  const listening = new AbortController();
  let term = null; // when this watcher began to lead, if it leads
  let stream = null;
  let timer;
  let stopped = false; // After a sign-out it only listens, until another watcher finds a login.

  /** Drops the stream and the last plan, for `next` in `ms`. */
  function schedule(next, ms) {
    stream?.close();
    stream = null;
    clearTimeout(timer);
    if (next) timer = setTimeout(next, ms);
  }

  function lead() {
    term = Date.now() + Math.random();
    claim();
  }

  function claim() {
    channel?.postMessage({ term });
    schedule(connect, CLAIM_MS);
  }

  function connect() {
    stream = openStream(options, (update) => {
      channel?.postMessage({ term, update });
      accept(update);
      if (stopped) resign();
    });
  }

  function accept(update) {
    if (update.status !== "offline") stopped = update.status === "signedOut" && !retrySignedOut;
    onUpdate(update, term !== null);
  }

  function follow() {
    term = null;
    schedule(!stopped && (() => ping(PING_TIMEOUT_MS)), PING_MS * (1 + Math.random() / 2));
  }

  function ping(timeoutMs) {
    channel?.postMessage({ ping: true });
    schedule(lead, timeoutMs);
  }

  function resign() {
    if (term) channel?.postMessage({ resigned: true });
    follow();
  }

  function hear(message) {
    if (message.term) {
      if (term > message.term) return claim();
      term = null;
      if (message.update) accept(message.update);
      follow();
    } else if (term) {
      channel.postMessage({ term });
    } else if (message.resigned && !stopped) {
      ping(Math.random() * HANDOVER_MS);
    }
  }

  const { signal } = listening;
  globalThis.document?.addEventListener("freeze", resign, { signal });
  globalThis.addEventListener?.("pagehide", resign, { signal });
  globalThis.addEventListener?.("pageshow", ({ persisted }) => persisted && lead(), { signal });
  lead();

  return {
    name,
    lead,
    close() {
      resign();
      clearTimeout(timer);
      listening.abort();
      channel?.close();
    },
  };
}

/** Null where there is no BroadcastChannel, as in jsdom. Each watcher then leads itself. */
function openChannel(name, onMessage) {
  if (!globalThis.BroadcastChannel) return null;
  return Object.assign(new BroadcastChannel(name), { onmessage: ({ data }) => onMessage(data) });
}

/** Keeps one stream connected. It uses fetch, because EventSource sends no token and hides statuses and heartbeats. */
function openStream({ url, beforeConnect, ...options }, onUpdate) {
  let connection = null;
  let timer;
  let failures = 0;
  let heardAt = 0;
  let checkedAt = Date.now();
  let retryMs = null;

  // Streams that cannot be shared, as those of several users, take turns: the oldest makes way, and comes back later.
  const id = Math.random();
  let newer = null; // the streams that have connected since this one did
  const host = globalThis.location && openChannel(`belfry:host:${url.origin}`, (other) => {
    if (newer?.add(other).size >= MAX_OPEN_STREAMS) reconnectIn(retryMs ?? backoffMs(failures++));
  });

  function disconnect() {
    clearTimeout(timer);
    connection?.abort();
    connection = newer = null;
  }

  function reconnectIn(ms) {
    disconnect();
    timer = setTimeout(reconnect, ms);
  }

  async function reconnect() {
    disconnect();
    const mine = (connection = new AbortController());
    const askedAt = (heardAt = Date.now());
    let failure = { status: "offline" };
    try {
      await beforeConnect();
      const response = await send(url, { ...options, signal: mine.signal });
      const inbox = response.headers.get("X-Inbox");
      if (!inbox) throw new Error("This is not the event stream.");
      for await (const fields of eventsOf(response)) {
        if (connection !== mine) break;
        heardAt = Date.now();
        if (fields.retry) retryMs = Number(fields.retry);
        if (fields.event !== "notifications.unread") continue;
        if (!newer) host?.postMessage(id);
        newer ??= new Set();
        [failures, failure] = [0, null];
        onUpdate({ status: "live", askedAt, count: { ...JSON.parse(fields.data), version: Number(fields.id), inbox } });
      }
    } catch (error) {
      failure = { status: statusAfter(error), forbidden: error.status === 403 };
    }
    if (connection !== mine) return;
    // A stream that ends in good order is no failure: under WSGI, each one does after its first event.
    reconnectIn((!failure && retryMs) || backoffMs(failures++));
    if (failure) onUpdate({ ...failure, askedAt });
  }

  // A connection that died while the machine slept, or behind a proxy, reports no error.
  const watchdog = setInterval(() => {
    const slept = !globalThis.document?.hidden && Date.now() - checkedAt > SLEEP_MS;
    checkedAt = Date.now();
    if (slept || (connection && Date.now() - heardAt > SILENCE_MS)) reconnect();
  }, SLEEP_MS / 5);
  globalThis.addEventListener?.("online", reconnect);
  reconnect();

  return {
    close() {
      disconnect();
      clearInterval(watchdog);
      globalThis.removeEventListener?.("online", reconnect);
      host?.close();
    },
  };
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) yield Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/)));
  }
}

// What each write does to one notification, to show it before the server has answered. Null removes it.
// Each is harmless on a notification to which the server has already applied it.

const isListed = (item) => !item.archived_at && !item.snoozed_until;
const isUnread = (item) => isListed(item) && !item.read_at;

const EFFECTS = {
  read: (item, now) => (isUnread(item) ? { ...item, read_at: now } : item),
  unread: (item) => ({ ...item, read_at: null, archived_at: null, snoozed_until: null }),
  archive: (item, now) => ({ ...item, read_at: item.read_at ?? now, archived_at: item.archived_at ?? now, snoozed_until: null }),
  unarchive: (item) => ({ ...item, archived_at: null }),
  snooze: (item, now, { until }) => ({ ...item, read_at: null, archived_at: null, snoozed_until: until }),
  answer: (item, now) => ({ ...EFFECTS.read(item, now), actions: [] }),
  reply: (item, now) => EFFECTS.read(item, now),
  remove: () => null,
  none: (item) => item,
};

function matches(item, { unread, archived, snoozed }) {
  const inList = archived || snoozed ? (archived && item.archived_at) || (snoozed && item.snoozed_until) : isListed(item);
  return Boolean(inList) && (unread == null || unread === !item.read_at);
}

// The store

export function createInbox({ baseUrl = "", headers, credentials, tenant, filters = {}, live = true } = {}) {
  const root = String(baseUrl).replace(/\/+$/, "").replace(new RegExp(`${API_PATH}$`), "") + API_PATH;
  const call = (method, path, { query, body } = {}) =>
    request(root + path, { method, body, headers, credentials, query: { ...query, tenant } });
  // `changes` lists single notifications. Only the server can bundle them, or apply the other filters.
  const { unread, archived, snoozed, limit, ...serverFilters } = filters;
  const reloadsOnChange = Object.values(serverFilters).some(Boolean);

  // What the server held at `server.version`, down to the position `oldest`. Null until the list is loaded.
  let server = null;
  // The writes that `server` does not show yet, oldest first. One that was accepted has a `version`.
  let writes = [];
  // Who waits for the next catch-up, and for the next page. The store itself waits as `nobody`.
  const waiting = { refresh: [], more: [] };
  const nobody = () => {};
  const listeners = new Set();
  let status = "loading";
  let error = null;
  let snapshot = draw();

  function draw() {
    const items = new Map(server?.items);
    const unreadAmong = () => [...items.values()].filter(isUnread).length;
    let unreadNotLoaded = (server?.unreadCount ?? 0) - unreadAmong();
    for (const { ids, upTo, effect, at, body, coversAll } of writes) {
      for (const id of ids ?? [...items.keys()]) {
        const item = items.get(id);
        if (!item || item.position > upTo) continue;
        const changed = EFFECTS[effect](item, at, body);
        if (changed) items.set(id, changed);
        else items.delete(id);
      }
      if (coversAll) unreadNotLoaded = 0;
    }
    return {
      items: [...items.values()]
        .filter((item) => item.position >= server.oldest && matches(item, filters))
        .sort((a, b) => b.position - a.position),
      unreadCount: Math.max(0, unreadNotLoaded + unreadAmong()),
      tenants: server?.tenants ?? {},
      version: server?.version ?? 0,
      hasMore: Boolean(server?.cursor),
      pending: writes.length,
      status,
      error,
    };
  }

  function publish() {
    snapshot = draw();
    for (const listener of [...listeners]) listener();
  }

  // Reading

  async function addPage(state, background) {
    const page = await call("GET", "", { query: { ...filters, cursor: state?.cursor, background } });
    const items = new Map([...(state?.items ?? []), ...page.results.map((item) => [item.id, item])]);
    const cursor = page.next && new URL(page.next).searchParams.get("cursor");
    // The version stays that of the first page, so that `changes` also covers what happened between pages.
    const first = state ?? { version: page.version, unreadCount: page.unread_count, tenants: page.tenants };
    if (page.version !== first.version) waiting.refresh.push(nobody);
    return { ...first, items, cursor, oldest: cursor ? page.results.at(-1).position : -Infinity };
  }

  const addNextPage = (background) => (server && !server.cursor ? server : addPage(server, background));

  /** Loads the list afresh, as far down as it was shown. */
  async function load(background) {
    const shown = snapshot.items.length;
    let state = await addPage(null, background);
    while (state.cursor && state.items.size < shown) state = await addPage(state, background);
    return state;
  }

  async function catchUp(background) {
    const changes = await call("GET", "/changes", { query: { since: server.version, background } });
    if (changes.reset) {
      writes = writes.filter((write) => write.version === undefined); // After a restore, their versions never come.
      return load(background);
    }
    if (reloadsOnChange && changes.changed.length + changes.removed.length) return load(background);
    const items = new Map(server.items);
    for (const id of changes.removed) items.delete(id);
    for (const item of changes.changed) items.set(item.id, item);
    return { ...server, items, version: changes.version, unreadCount: changes.unread_count, tenants: changes.tenants };
  }

  // Writing

  function write(method, path, effect, options) {
    const entry = { method, path, effect, at: new Date().toISOString(), tries: 0, ...options };
    const answered = new Promise((resolve, reject) => Object.assign(entry, { resolve, reject }));
    answered.catch(() => {}); // A refusal is also in the snapshot, so a caller need not wait for it.
    writes.push(entry);
    error = null;
    publish();
    work();
    return answered;
  }

  function writeOne(method, id, action, effect, body) {
    const query = { bundled: filters.bundled };
    return write(method, `/${encodeURIComponent(id)}${action}`, effect, { ids: [id], query, body });
  }

  async function deliver(entry) {
    const repeated = entry.tries++ > 0;
    try {
      entry.version = (await call(entry.method, entry.path, entry)).version;
      entry.resolve();
    } catch (failure) {
      if (TEMPORARY.includes(failure.status)) throw failure;
      // The first try may have been applied, and only its answer lost.
      const alreadyDone = repeated ? [404, 409].includes(failure.status) : failure.status === 404 && entry.effect === "remove";
      // A reply that may not have arrived must not pass for sent.
      if (alreadyDone && entry.effect !== "reply") {
        entry.version = 0;
        entry.resolve();
      } else {
        writes = writes.filter((other) => other !== entry);
        entry.reject((error = failure));
      }
    }
    waiting.refresh.push(nobody);
  }

  // One request at a time, so that writes keep their order and an older answer never replaces a newer one.

  let working = false;
  let failures = 0;
  let retryTimer;
  let generation = 0; // Rises when the user changes, so that an answer for the last one is dropped.

  async function answer(name, read) {
    const [callers, asked] = [waiting[name].splice(0), generation];
    // What the store asks for by itself, a retry included, must not keep an idle login alive.
    const background = status === "offline" || callers.every((caller) => caller === nobody);
    try {
      const state = await read(background || undefined);
      if (asked === generation) server = state;
    } catch (failure) {
      if (TEMPORARY.includes(failure.status)) waiting[name].push(...callers.splice(0));
      throw failure;
    } finally {
      for (const resolve of callers) resolve();
    }
    if (name === "refresh") writes = writes.filter((write) => !(write.version <= server?.version));
  }

  /** Another user may have signed in while the network was down, and must not get this one's waiting writes. */
  async function checkOwner() {
    noteOwner(await requestAnd((response) => response.headers.get("X-Inbox"), events.url, { ...events, method: "HEAD" }));
  }

  function nextStep() {
    const unsent = writes.find((write) => write.version === undefined);
    if (unsent && owner && status === "offline") return checkOwner();
    if (unsent) return deliver(unsent);
    if (waiting.refresh.length) return answer("refresh", server ? catchUp : load);
    if (waiting.more.length) return answer("more", addNextPage);
    return null;
  }

  async function work() {
    if (working) return;
    working = true;
    clearTimeout(retryTimer);
    for (let step; (step = nextStep()); publish()) {
      try {
        await step;
        if (!writes.some((write) => write.tries && write.version === undefined)) failures = 0;
        if (server) status = "ready";
        else if (status === "offline") status = "loading";
      } catch (failure) {
        if (isSignedOut(failure)) forget("signedOut");
        else if (!TEMPORARY.includes(failure.status)) [status, error] = ["failed", failure];
        else {
          status = "offline";
          if (listeners.size || writes.length) retryTimer = setTimeout(work, backoffMs(failures++));
          break;
        }
      }
    }
    working = false;
    if (status === "offline") publish();
  }

  function ask(name) {
    return new Promise((resolve) => {
      waiting[name].push(resolve);
      work();
    });
  }

  function refreshInBackground() {
    waiting.refresh.push(nobody);
    work();
  }

  /** Drops all that belongs to the user, who has signed out or been replaced by another. */
  function forget(nextStatus) {
    generation++;
    [server, status] = [null, nextStatus];
    const refusal = new ApiError(401, { code: "not_authenticated", detail: "The login has ended." });
    for (const entry of writes.splice(0)) entry.reject(refusal);
  }

  // Staying live

  const events = { url: `${root}/events`, query: { tenant }, headers, credentials };
  let stream = null;
  let owner = null;

  function noteOwner(inbox) {
    if (owner && owner !== inbox) {
      forget("loading");
      waiting.refresh.push(nobody);
      publish();
    }
    owner = inbox;
  }

  function onCount({ version, inbox }) {
    noteOwner(inbox);
    if (version !== server?.version || status !== "ready") refreshInBackground();
  }

  function onStatus(streamStatus) {
    // A request tells what is wrong: a stream alone may be refused while all else works.
    if (streamStatus !== "live" && streamStatus !== status) refreshInBackground();
  }

  /** A hidden tab fetches nothing, and catches up when it is shown. */
  function adjustStream() {
    stream?.close();
    stream = null;
    if (!live || !listeners.size || globalThis.document?.hidden) return;
    stream = watchCount({ ...events, onCount, onStatus });
  }

  function subscribe(listener) {
    const own = () => listener();
    if (listeners.add(own).size === 1) {
      globalThis.document?.addEventListener("visibilitychange", adjustStream);
      adjustStream();
      ask("refresh");
    }
    return () => {
      if (!listeners.delete(own) || listeners.size) return;
      globalThis.document?.removeEventListener("visibilitychange", adjustStream);
      adjustStream();
    };
  }

  return {
    subscribe,
    getSnapshot: () => snapshot,
    refresh: () => ask("refresh"),
    loadMore: () => ask("more"),
    markRead: (id) =>
      Array.isArray(id)
        ? write("POST", "/read", "read", { ids: id, body: { ids: id, bundled: filters.bundled } })
        : writeOne("POST", id, "/read", "read"),
    markUnread: (id) => writeOne("POST", id, "/unread", "unread"),
    markAllRead() {
      const upTo = server?.version;
      return write("POST", "/read-all", "read", { upTo, coversAll: true, body: { version: upTo } });
    },
    archive: (id) => writeOne("POST", id, "/archive", "archive"),
    unarchive: (id) => writeOne("POST", id, "/unarchive", "unarchive"),
    snooze: (id, until) => writeOne("POST", id, "/snooze", "snooze", { until: until?.toJSON?.() ?? until }),
    delete: (id) => writeOne("DELETE", id, "", "remove"),
    undo: (id) => writeOne("POST", id, "/undo", "none"),
    clear: () => write("DELETE", "", "remove", { coversAll: true }),
    act: (id, action) =>
      write("POST", `/${encodeURIComponent(id)}/actions/${encodeURIComponent(action)}`, "answer", { ids: [id] }),
    reply: (id, text, key) => writeOne("POST", id, "/reply", "reply", { text, key: key || newKey() }),
    watches: (query) => call("GET", "/watches", { query }),
    watch: (token) => call("POST", "/watches", { body: { token } }),
    unwatch: (watch) => call("DELETE", "/watches", { body: typeof watch === "number" ? { id: watch } : { token: watch } }),
    unwatchFrom: (id) => call("POST", `/${encodeURIComponent(id)}/unwatch`),
    request: call,
  };
}
