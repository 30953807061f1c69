// What every page does: calling the API, keeping itself up to date, and keys.

const REFRESH_MS = 3000;
const DOUBLE_CLICK_MS = 500;
export const byId = (id) => document.getElementById(id);

// A sign-in in another tab changes the session of this one too, and with it the token that its requests need.
export let csrf = document.querySelector("meta[name=csrf]").content;
const user = document.querySelector("meta[name=user]")?.content;
if (user) {
  const otherTabs = new BroadcastChannel("session");
  otherTabs.onmessage = ({ data }) => (data.user === user ? (csrf = data.csrf) : location.reload());
  otherTabs.postMessage({ user, csrf });
}

let toastTimer;
export function toast(text, isError = false) {
  Object.assign(byId("toast"), { textContent: text, className: isError ? "error" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), isError ? 15000 : 4000);
}

/** The response, or an error whose message is for the user. */
export async function call(method, url, body) {
  const headers = { "X-CSRF-Token": csrf, ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Error("Readroom does not answer.");
  });
  if (response.status === 401) location.reload();
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  throw new Error(problem.detail);
}

/** Whether it was done. Either way the user is told. */
export async function act(method, url, body, done) {
  try {
    await call(method, url, body);
    toast(done);
    return true;
  } catch (error) {
    toast(error.message, true);
    return false;
  }
}

/** For a moment no button takes a click: the second of a double click would hit whatever the first has put there. */
let settleTimer;
function settle() {
  document.body.classList.add("settling");
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => document.body.classList.remove("settling"), DOUBLE_CLICK_MS);
}

// Some people have set their double click to be slower than that, and a held key repeats.
function ignoreRepeat(event) {
  const isRepeat = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  if (!isRepeat || !event.target.closest("[data-request], dialog button, #add")) return;
  event.preventDefault();
  event.stopPropagation();
}
for (const type of ["click", "keydown"]) document.addEventListener(type, ignoreRepeat, { capture: true });
document.addEventListener("submit", settle);

/** The value of the button that closed the dialog; empty for Escape. */
export function ask(dialog) {
  dialog.returnValue = "";
  settle();
  dialog.showModal();
  return new Promise((answer) => dialog.addEventListener("close", () => answer(dialog.returnValue), { once: true }));
}

function isConfirmed(button) {
  byId("question").textContent = button.dataset.confirm;
  byId("confirm").querySelector("[value=yes]").textContent = button.textContent;
  return ask(byId("confirm"));
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-request]");
  if (!button || button.ariaBusy) return;
  const { request, body, done, confirm, then } = button.dataset;
  if (confirm && !(await isConfirmed(button))) return;
  settle();
  button.ariaBusy = "true";
  const wasDone = await act(...request.split(" "), body, done);
  if (wasDone && then) return location.assign(then);
  await refresh();
  button.ariaBusy = null;
});

// Each live region is replaced when the server would now draw it differently.
const regions = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region, region.innerHTML]));
let latestRefresh = 0;

export async function refresh() {
  const number = ++latestRefresh;
  const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) }).catch(() => null);
  if (response?.redirected || response?.status === 404) return location.reload();
  const html = response?.ok && (await response.text().catch(() => null));
  if (number !== latestRefresh) return;
  byId("offline").hidden = Boolean(html);
  if (!html) return;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  if (fresh.getElementById("main").dataset.version !== byId("main").dataset.version) return location.reload();
  for (const [region, drawn] of regions) {
    const twin = fresh.getElementById(region.id);
    if (twin.innerHTML === drawn) continue;
    const focused = region.contains(document.activeElement) && document.activeElement.id;
    regions.set(region, twin.innerHTML);
    region.replaceChildren(...twin.childNodes);
    if (focused) byId(focused)?.focus({ preventScroll: true });
    showLocalTimes(region);
    region.dispatchEvent(new Event("refreshed"));
  }
}

async function keepFresh() {
  if (!document.hidden && !document.querySelector("dialog[open]")) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

function showLocalTimes(within) {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  for (const time of within.querySelectorAll("time")) {
    Object.assign(time, { textContent: format.format(new Date(time.dateTime)), title: time.dateTime });
  }
}

/** A key that is not being typed into a field, nor meant for the browser. */
export function isShortcut(event) {
  const isTaken = event.target.closest("input:not([type=range]), select:not(#window), dialog");
  return !(isTaken || event.ctrlKey || event.metaKey || event.altKey);
}

document.addEventListener("keydown", (event) => {
  if (!isShortcut(event)) return;
  const rows = [...document.querySelectorAll("a.row")];
  const step = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 }[event.key];
  const next = event.key === "/" ? byId("search") : step && rows[rows.indexOf(document.activeElement) + step];
  if (next) {
    event.preventDefault();
    next.focus();
  }
});

showLocalTimes(document);
if (document.querySelector("[data-live='']")) setTimeout(keepFresh, REFRESH_MS);
