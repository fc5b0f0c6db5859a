// Offers the browser's time zone, and keeps the device list in step with the push toggle.

const form = document.querySelector("[data-belfry-preferences]");
const field = form.elements.timezone;
const offer = form.querySelector("[data-offer]");
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

const showOffer = () => (offer.hidden = !zone || (field.value || field.placeholder) === zone);

function useZone() {
  field.value = zone;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

field.list.append(...Intl.supportedValuesOf("timeZone").map((name) => new Option(name)));
offer.textContent = offer.dataset.offer.replace("{zone}", zone);
offer.addEventListener("click", () => {
  field.focus();
  useZone();
});
showOffer();

form.addEventListener("input", () => {
  form.dataset.edited = "";
  showOffer();
});

// Whoever sets an hour means their own, not the server's.
form.addEventListener("change", ({ target }) => {
  const setsAnHour = target.name === "quiet" ? target.checked : target.name === "digest" && target.value !== "off";
  if (setsAnHour && zone && !field.value) useZone();
});

// Only the list is replaced, so that unsaved choices stay.
document.addEventListener("notifications:push", async () => {
  const response = await fetch(location.href, { cache: "no-store" });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const devices = page.querySelector("[data-belfry-devices]");
  if (devices) document.querySelector("[data-belfry-devices]").replaceWith(devices);
});
