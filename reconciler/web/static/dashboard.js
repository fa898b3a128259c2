// Keeps the page current, and sends decisions. All HTML comes from the server.

const POLL_MS = 2000;
const ANSWER_MS = 8000;
const SETTLE_MS = 1000;
const page = document.getElementById("page");
const connection = document.getElementById("connection");
const answer = document.getElementById("answer");
const signIn = document.getElementById("asking-for-token").content.firstElementChild;

// Signing in hands over the key for deciding. Unlike a cookie, this storage is closed to the host's other ports.
function takeKey() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("key")) return;
  localStorage.setItem("key", given.get("key"));
  signIn.remove();
  history.replaceState(null, "", location.pathname + location.search);
  const then = given.has("then") && new URL(given.get("then"), location.origin);
  if (then && then.origin === location.origin) location.replace(then);
}

// The cookie reaches a dashboard that was started again on another port, and the key does not.
function askForToken() {
  signIn.elements.next.value = location.pathname + location.search;
  page.before(signIn);
}

const idOf = (node) => node.getAttribute?.("id") ?? null; // A form's `.id` is its field of that name.
const alike = (a, b) => a.nodeName === b.nodeName && idOf(a) === idOf(b);

// Changes only what differs, so that focus, scrolling, open sections and half-typed notes stay as they are.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map(idOf));
  for (const child of [...old.children]) if (idOf(child) && !ids.has(idOf(child))) child.remove();
  let next = old.firstChild;
  const dropNext = () => {
    const dropped = next;
    next = next.nextSibling;
    dropped.remove();
  };
  for (const node of wanted) {
    const kept = idOf(node) && [...old.children].find((child) => alike(child, node));
    while (kept && next && next !== kept && !idOf(next)) dropNext();
    const match = kept || (next && alike(next, node) ? next : null);
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match || node, next);
    if (match) morph(match, node);
  }
  while (next) dropNext();
}

// A tap is meant for what was under the finger a moment ago. So a button that has just appeared, moved or changed its
// meaning takes no tap until it has stood still for a while, and none does while a decision is on its way.
const unsettledUntil = new WeakMap();
const buttons = () => [...page.querySelectorAll("form[method=post] button")];
const unsettle = (button) => unsettledUntil.set(button, performance.now() + SETTLE_MS);
let deciding = false;

function placeOf(button) {
  const { x, y } = button.getBoundingClientRect();
  const meaning = [...button.form.querySelectorAll("[type=hidden]")].map((field) => field.value);
  return [Math.round(x), Math.round(y), button.form.action, ...meaning].join();
}

function markUnsettled() {
  for (const button of buttons()) {
    button.ariaDisabled = deciding || unsettledUntil.get(button) > performance.now() ? "true" : null;
  }
}

function guardingButtons(change) {
  const before = new Map(buttons().map((button) => [button, placeOf(button)]));
  change();
  for (const button of buttons()) {
    if (before.get(button) !== placeOf(button)) unsettle(button);
  }
  markUnsettled();
  setTimeout(markUnsettled, SETTLE_MS + 10);
}

// The keyboard's focus moves with its button, so only a pointer can miss.
page.addEventListener("click", (event) => {
  if (event.detail && event.target.closest("[aria-disabled=true]")) event.preventDefault();
});

const logs = () => [...page.querySelectorAll("[data-follow]")];
const askedIn = (root) => root.querySelector("[data-asking]")?.dataset.asking;

let shown = "";
let asked = askedIn(page);
let latest = 0;

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  // An approval is of the diff that was read. Another one never takes its place under the same button.
  asked ??= askedIn(fresh);
  if (askedIn(fresh) && askedIn(fresh) !== asked) {
    return "This task now asks about a different change. Reload the page to see it.";
  }
  if (!document.getSelection().isCollapsed) return "Updates wait while text is selected.";
  const scrolledBack = logs().filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 24);
  guardingButtons(() => morph(page, fresh.getElementById("page")));
  for (const log of logs()) if (!scrolledBack.includes(log)) log.scrollTop = log.scrollHeight;
  document.title = fresh.title;
  shown = html;
  return "";
}

async function refresh() {
  const mine = ++latest;
  let trouble = "";
  try {
    const response = await fetch(location.pathname + location.search);
    const html = await response.text();
    if (mine !== latest) return;
    if (response.status === 401) trouble = "The token has changed. Reload the page to sign in.";
    else if (html !== shown) trouble = show(html);
  } catch {
    trouble = "The dashboard does not answer, so this page may be out of date.";
  }
  if (connection.textContent !== trouble) connection.textContent = trouble;
}

async function poll() {
  const began = performance.now();
  if (!document.hidden) await refresh();
  setTimeout(poll, Math.max(POLL_MS, 5 * (performance.now() - began)));
}

let answerTimer;

function tell(text, ok) {
  answer.textContent = text;
  answer.className = ok ? "" : "bad";
  clearTimeout(answerTimer);
  answerTimer = setTimeout(() => (answer.textContent = ""), ANSWER_MS);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || form === signIn) return;
  event.preventDefault();
  if (deciding) return;
  deciding = true;
  markUnsettled();
  try {
    const response = await fetch(form.action, {
      method: "POST",
      headers: { "X-Reconcile-Key": localStorage.getItem("key") ?? "" },
      body: new URLSearchParams(new FormData(form)),
    });
    tell(response.status === 401 ? "Reload the page to sign in." : await response.text(), response.ok);
    if (response.status === 403) {
      guardingButtons(askForToken);
      signIn.elements.token.focus();
    } else if (response.ok) {
      unsettle(form.querySelector("button"));
      form.closest("details.confirm")?.removeAttribute("open");
      form.reset();
      document.getSelection().removeAllRanges();
    }
  } catch {
    tell("The dashboard did not answer. Look at the page again before you repeat this.", false);
  }
  await refresh();
  guardingButtons(() => (deciding = false));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const open of page.querySelectorAll(".confirm[open]")) {
      open.open = false;
      open.querySelector("summary").focus();
    }
  } else if (event.key === "/" && !event.target.matches("input, textarea")) {
    event.preventDefault();
    document.getElementById("find").focus();
  }
});

function lightEdges(event) {
  const block = event.target.closest?.("[data-block]")?.dataset.block;
  for (const edge of page.querySelectorAll(".lit")) edge.removeAttribute("class");
  if (block) for (const edge of page.querySelectorAll(`[data-ends~="${block}"]`)) edge.classList.add("lit");
}

// A graph that is larger than its frame opens on what matters most.
function showFirstNode() {
  const node = page.querySelector(".graph [data-first]");
  if (!node) return;
  const graph = node.closest(".graph");
  const [inner, outer] = [node.getBoundingClientRect(), graph.getBoundingClientRect()];
  graph.scrollLeft += inner.x + inner.width / 2 - outer.x - outer.width / 2;
  graph.scrollTop += inner.y + inner.height / 2 - outer.y - outer.height / 3;
}

document.addEventListener("pointerover", lightEdges);
document.addEventListener("focusin", lightEdges);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", takeKey);

takeKey();
if (!localStorage.getItem("key") && buttons().length) askForToken();
for (const log of logs()) log.scrollTop = log.scrollHeight;
// The second tap on a link must not fall on the decision that the next page pins under it.
if (document.referrer.startsWith(location.origin)) {
  guardingButtons(() => {
    for (const button of page.querySelectorAll(".pinned > form button")) unsettle(button);
  });
}
showFirstNode();
setTimeout(poll, POLL_MS);
