// Updates the wording page's previews and errors as one types. The server draws them, as for the Preview button.
const PAUSE_MS = 250;

const form = document.getElementById("belfry-wording");
let timer, request;

// A draft is too long for a URL, so the form is posted into the mail's frame.
function showMail() {
  const preview = document.getElementById("belfry-preview");
  const frame = preview.querySelector("iframe:not([src])");
  if (!frame) return;
  const post = Object.assign(document.createElement("form"), {
    method: "post",
    action: preview.dataset.mail,
    target: frame.name,
  });
  for (const [name, value] of new FormData(form)) {
    post.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  document.body.append(post);
  post.submit();
  post.remove();
}

async function update() {
  request?.abort();
  const { signal } = (request = new AbortController());
  const text = await fetch(form.action, { method: "POST", body: new FormData(form), redirect: "error", signal })
    .then((response) => (response.ok ? response.text() : null))
    .catch(() => null);
  if (signal.aborted) return;
  document.getElementById("belfry-preview-failed").hidden = text !== null;
  if (text === null) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const part of document.querySelectorAll("[data-preview]")) {
    const next = page.getElementById(part.id);
    // Left alone while nothing changes, so that a screen reader does not repeat an error.
    if (next && next.innerHTML !== part.innerHTML) {
      part.replaceChildren(...next.childNodes);
      if (part.dataset.mail) showMail();
    }
  }
}

if (form) {
  form.elements.preview.hidden = true;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(update, PAUSE_MS);
  });
  // Until Show is pressed, the form is still that of the language and the tenant that were chosen before.
  const reader = document.getElementById("belfry-reader");
  const chosen = () => new URLSearchParams(new FormData(reader)).toString();
  reader.reset();
  const shown = chosen();
  const follow = () => (form.parentElement.inert = chosen() !== shown);
  reader.addEventListener("input", follow);
  addEventListener("pageshow", follow);
  showMail();
}
