// Keeps the page current, and sends decisions. All HTML comes from the server.

const POLL_MS = 2000;
const ANSWER_MS = 8000;
const page = document.getElementById("page");
const connection = document.getElementById("connection");
const answer = document.getElementById("answer");

// Signing in hands over the key for deciding. Unlike a cookie, this storage is closed to the host's other ports.
function takeKey() {
  if (!location.hash.startsWith("#key=")) return;
  localStorage.setItem("key", location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname);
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
  morph(page, fresh.getElementById("page"));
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
  if (form.method !== "post") return;
  event.preventDefault();
  const button = form.querySelector("button");
  button.disabled = true;
  try {
    const response = await fetch(form.action, {
      method: "POST",
      headers: { "X-Reconcile-Key": localStorage.getItem("key") ?? "" },
      body: new URLSearchParams(new FormData(form)),
    });
    tell(response.status === 401 ? "Reload the page to sign in." : await response.text(), response.ok);
    if (response.ok) {
      form.closest("details.confirm")?.removeAttribute("open");
      form.reset();
      document.getSelection().removeAllRanges();
    }
  } catch {
    tell("The dashboard did not answer. Look at the page again before you repeat this.", false);
  }
  button.disabled = false;
  await refresh();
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

document.addEventListener("pointerover", lightEdges);
document.addEventListener("focusin", lightEdges);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", takeKey);

takeKey();
for (const log of logs()) log.scrollTop = log.scrollHeight;
for (const wide of page.querySelectorAll("[data-centre]")) wide.scrollLeft = (wide.scrollWidth - wide.clientWidth) / 2;
setTimeout(poll, POLL_MS);
