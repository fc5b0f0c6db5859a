// Every page works without this file.

const menu = document.querySelector(".menu");

document.addEventListener("click", (event) => {
  if (menu && !menu.contains(event.target)) menu.open = false;
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !menu?.open) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// On a double click the browser would drop the first answer, with its message and any new login cookie.
const DOUBLE_CLICK_MS = 2000;
let lastSubmit;

addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  const isRepeat = lastSubmit?.submitter === event.submitter;
  if (isRepeat && event.timeStamp - lastSubmit.timeStamp < DOUBLE_CLICK_MS) event.preventDefault();
  else lastSubmit = event;
});

// A request comes and goes with a notification, so count again whenever the inbox changes.
const requests = document.querySelector(".requests[data-count-url]");
let latestCount = 0;

async function countRequests() {
  const thisCount = ++latestCount;
  const response = await fetch(requests.dataset.countUrl).catch(() => null);
  if (!response?.ok) return;
  const { count } = await response.json();
  if (thisCount !== latestCount) return;
  const badge = requests.querySelector(".badge");
  badge.textContent = count > 99 ? "99+" : count;
  badge.hidden = count === 0;
}

if (requests) document.addEventListener("notifications:unread", countRequests);
