// Keeps the page current, and sends decisions. All HTML comes from the server.

const POLL_MS = 2000;
const ANSWER_MS = 8000;
const SETTLE_MS = 1000;
const PATIENCE_MS = 400;
const page = document.getElementById("page");
const connection = document.getElementById("connection");
const loading = document.getElementById("loading");
const answer = document.getElementById("answer");
const unsent = document.getElementById("unsent");
const unsentWords = document.getElementById("unsent-words");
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

// A tap is meant for what was under the finger a moment ago. So no decision takes one until the page has been in sight,
// with its buttons standing still, for a while. Nor does any while a decision is on its way.
const buttons = (root = page) => [...root.querySelectorAll("form[method=post] button")];
let settling = null;
let deciding = false;
let pressedEarly = false;

function meaningOf(form) {
  const hidden = [...form.querySelectorAll("[type=hidden]")].map((field) => field.value);
  return [form.action, ...hidden].join();
}

function placeOf(button) {
  const { x, y } = button.getBoundingClientRect();
  return [Math.round(x), Math.round(y), meaningOf(button.form)].join();
}

function markButtons() {
  for (const button of buttons()) {
    button.ariaDisabled = deciding || settling ? "true" : null;
    button.disabled = false;
  }
}

function unsettle() {
  clearTimeout(settling);
  settling = setTimeout(() => {
    settling = null;
    markButtons();
  }, SETTLE_MS);
  markButtons();
}

function guardingButtons(change) {
  const places = buttons().map(placeOf).join();
  const meanings = new Map(buttons().map(({ form }) => [form, meaningOf(form)]));
  change();
  // Whoever has opened a confirmation, or has the keyboard on a button, meant what it stood for then.
  for (const [form, meaning] of meanings) {
    if (meaningOf(form) === meaning) continue;
    form.closest("details.confirm")?.removeAttribute("open");
    form.querySelector(":focus")?.blur();
  }
  if (buttons().map(placeOf).join() !== places) unsettle();
  else markButtons();
}

const isGuarded = (event) => Boolean(event.target.closest("[aria-disabled=true]"));
page.addEventListener("pointerdown", (event) => (pressedEarly = isGuarded(event)));
page.addEventListener("click", (event) => {
  // The keyboard's focus moves with its button, so only a pointer can miss.
  if (event.detail && (pressedEarly || isGuarded(event))) event.preventDefault();
  pressedEarly = false;
  if (event.target.closest("details:not(.confirm) > summary")) unsettle(); // Folding a section moves the rest.
});

// Typed words outlive their form. They go back into it if it is there again, and are otherwise shown as not sent.
const DRAFTS = `drafts ${location.pathname}`;
const fields = () => [...page.querySelectorAll("form[method=post] :is(textarea, select, input:not([type=hidden]))")];
const homeOf = (field) => `${meaningOf(field.form)} ${field.name}`;
const givenValue = (field) => field.defaultValue ?? field.options[0].value;
const typedFields = () => fields().filter((field) => field.value.trim() && field.value !== givenValue(field));
const draftOf = (field) => ({ home: homeOf(field), words: field.value });

function putBack({ home, words }) {
  const field = fields().find((other) => homeOf(other) === home);
  if (field) {
    field.value = words;
    return;
  }
  unsentWords.value = [unsentWords.value, words].filter(Boolean).join("\n\n");
  unsent.hidden = false;
  unsent.scrollIntoView({ block: "nearest" });
}

function keepingWords(change) {
  const drafts = new Map(typedFields().map((field) => [field, draftOf(field)]));
  change();
  for (const [field, draft] of drafts) if (!field.isConnected) putBack(draft);
}

function storeDrafts() {
  const homeless = unsent.hidden ? [] : [{ words: unsentWords.value }];
  sessionStorage.setItem(DRAFTS, JSON.stringify([...homeless, ...typedFields().map(draftOf)]));
}

function discardUnsent(event) {
  if (event.detail && settling) return;
  unsentWords.value = "";
  unsent.hidden = true;
  unsettle();
}

const logs = () => [...page.querySelectorAll("[data-follow]")];
const askedIn = (root) => {
  const heading = root.querySelector("[data-asking]");
  return heading && { ...heading.dataset };
};

let shown = "";
let asked = askedIn(page);
let latest = 0;
let sending = false;

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  // An approval is of the diff that was read. Another one never takes its place under the same button.
  const now = askedIn(fresh);
  if (now && now.asking === asked?.asking && now.fingerprint !== asked.fingerprint) {
    return "This task now asks about a different change. Reload the page to see it.";
  }
  if (!document.getSelection().isCollapsed) return "Updates wait while text is selected.";
  asked = now ?? asked;
  const scrolledBack = logs().filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 24);
  for (const button of buttons(fresh)) button.disabled = false; // Or one that has the focus would lose it.
  guardingButtons(() => keepingWords(() => morph(page, fresh.getElementById("page"))));
  for (const log of logs()) if (!scrolledBack.includes(log)) log.scrollTop = log.scrollHeight;
  document.title = fresh.title;
  shown = html;
  return "";
}

// An update may leave out what is slow to look up, which the page needs again after a decision.
async function refresh({ isUpdate = true } = {}) {
  if ("still" in page.dataset) return;
  const mine = ++latest;
  let trouble = "";
  try {
    const headers = isUpdate ? { "X-Reconcile-Update": "yes" } : {};
    const response = await fetch(location.pathname + location.search, { headers });
    const html = await response.text();
    if (mine !== latest || sending) return; // Until the answer comes, we do not know whether the words were taken.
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
  if (ok) answerTimer = setTimeout(() => (answer.textContent = ""), ANSWER_MS);
}

// A refusal stays until it has been read, which the next tap says.
document.addEventListener("pointerdown", () => answer.className && (answer.textContent = ""));

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || form === signIn) return;
  event.preventDefault();
  if (deciding) return;
  deciding = sending = true;
  markButtons();
  try {
    const response = await fetch(form.action, {
      method: "POST",
      headers: { "X-Reconcile-Key": localStorage.getItem("key") ?? "" },
      body: new URLSearchParams(new FormData(form, event.submitter)),
    });
    tell(response.status === 401 ? "Reload the page to sign in." : await response.text(), response.ok);
    if (response.status === 403) {
      askForToken();
      signIn.elements.token.focus();
    } else if (response.ok) {
      // Whoever has decided on what was asked expects the task to ask something else next.
      if (form.elements.fingerprint?.value === asked?.fingerprint) asked = null;
      form.closest("details.confirm")?.removeAttribute("open");
      form.reset();
      document.getSelection().removeAllRanges();
    }
  } catch {
    tell("The dashboard did not answer. Look at the page again before you repeat this.", false);
  }
  sending = false;
  await refresh({ isUpdate: false });
  deciding = false;
  unsettle();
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

// A page about a very large change takes seconds to make, and a phone's browser hardly shows that it is waiting.
let loadingTimer;

function showLoading(event) {
  const link = event.target.closest("a[href]");
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || opensElsewhere || event.defaultPrevented || link.origin !== location.origin) return;
  if (link.pathname === location.pathname && link.search === location.search) return;
  hideLoading();
  loadingTimer = setTimeout(() => (loading.textContent = "Loading…"), PATIENCE_MS);
}

function hideLoading() {
  clearTimeout(loadingTimer);
  loading.textContent = "";
}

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
document.addEventListener("visibilitychange", () => (document.hidden ? storeDrafts() : refresh()));
unsent.querySelector("button").addEventListener("click", discardUnsent);
document.addEventListener("click", showLoading);
addEventListener("pagehide", hideLoading);
addEventListener("pagehide", storeDrafts);
addEventListener("hashchange", takeKey);
for (const arrival of ["pageshow", "visibilitychange", "hashchange"]) addEventListener(arrival, unsettle);

takeKey();
if (!localStorage.getItem("key") && buttons().length) askForToken();
for (const log of logs()) log.scrollTop = log.scrollHeight;
for (const draft of JSON.parse(sessionStorage.getItem(DRAFTS)) ?? []) putBack(draft);
unsettle();
requestAnimationFrame(unsettle); // A long page may be drawn well after its script has run.
showFirstNode();
setTimeout(poll, POLL_MS);
