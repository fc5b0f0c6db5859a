// The push toggle. The server's list of devices is the truth, and only a click ever adds this browser to it.

const toggles = [...document.querySelectorAll("[data-belfry-push]")];
const { stateUrl, workerUrl, keyUrl, subscriptionsUrl } = toggles[0].dataset;
// No page lies under this scope, so the worker takes none from a host's own.
const scope = new URL(".", new URL(workerUrl, location)).href;

let wantedOn = true;
let busy = false;
let failedStep = null;

function show(state, reason = "") {
  if (state !== "failed") wantedOn = state !== "on";
  for (const toggle of toggles) {
    toggle.dataset.state = state;
    for (const text of toggle.querySelectorAll("[data-when]")) text.hidden = text.dataset.when !== state;
    toggle.querySelector("[data-reason]").textContent = reason;
    const button = toggle.querySelector("button");
    button.hidden = !["on", "off", "failed"].includes(state);
    button.classList.toggle("belfry-primary", state !== "on");
  }
}

async function call(url, options) {
  const response = await fetch(url, { cache: "no-store", redirect: "manual", ...options });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.detail ?? "");
  return body;
}

const send = (state, method, body) => call(subscriptionsUrl, { method, headers: state.headers, body: JSON.stringify(body) });
const base64url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

async function serverState() {
  const [login, { public_key: key }, { results }] = await Promise.all([stateUrl, keyUrl, subscriptionsUrl].map((url) => call(url)));
  return { ...login, key, endpoints: results.map((device) => device.endpoint) };
}

function obstacle() {
  if (!isSecureContext) return "insecure";
  // Only iOS has `standalone` on a touch screen, and it offers push to a Home Screen app alone.
  if (!("PushManager" in window && "Notification" in window && navigator.serviceWorker)) {
    return navigator.standalone === false && navigator.maxTouchPoints ? "install" : "unsupported";
  }
  return Notification.permission === "denied" ? "denied" : null;
}

async function ownSubscription() {
  const registration = await navigator.serviceWorker.getRegistration(scope);
  // With none of ours, that is the host's registration.
  return registration?.scope === scope ? registration.pushManager.getSubscription() : null;
}

async function activeRegistration(account) {
  const registration = await navigator.serviceWorker.register(`${workerUrl}?for=${account}`, { scope });
  const worker = registration.installing ?? registration.waiting;
  while (worker && !["activated", "redundant"].includes(worker.state)) {
    await new Promise((changed) => worker.addEventListener("statechange", changed, { once: true }));
  }
  return registration;
}

async function subscribe(state) {
  // Always a new subscription: an old one may be someone else's, or made with another key.
  await unsubscribe(state);
  const { pushManager } = await activeRegistration(state.account);
  await send(state, "POST", await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: state.key }));
}

async function unsubscribe(state) {
  const subscription = await ownSubscription();
  if (!subscription) return;
  await send(state, "DELETE", { endpoint: subscription.endpoint });
  await subscription.unsubscribe();
}

async function inspect() {
  const subscription = await ownSubscription();
  if (!subscription) return "off";
  const state = await serverState();
  if (!state.endpoints.includes(subscription.endpoint)) {
    await subscription.unsubscribe(); // It was removed, or belongs to whoever was signed in before.
    return "off";
  }
  if (base64url(subscription.options.applicationServerKey) !== state.key) await subscribe(state);
  return "on";
}

async function change() {
  // Asked first: Safari forgets the click at the first await.
  if (wantedOn && (await Notification.requestPermission()) !== "granted") return obstacle() ?? "off";
  const state = await serverState();
  await (wantedOn ? subscribe(state) : unsubscribe(state));
  document.dispatchEvent(new CustomEvent("notifications:push", { detail: { on: wantedOn } }));
  return wantedOn ? "on" : "off";
}

async function run(step) {
  if (busy) return;
  busy = true;
  try {
    show(obstacle() ?? (await step()));
    failedStep = null;
  } catch (error) {
    failedStep = step;
    show("failed", error.message);
  }
  busy = false;
}

for (const toggle of toggles) toggle.querySelector("button").addEventListener("click", () => run(failedStep ?? change));
// The permission is changed in the browser's own settings, away from this page.
addEventListener("focus", () => toggles[0].dataset.state === "denied" && run(inspect));
run(inspect);
