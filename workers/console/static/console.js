// The server writes all HTML. This keeps it fresh, and sends reviews.
const find = (selector, within = document) => within.querySelector(selector);
const page = document.body.dataset.page;
const items = find("#items");
const undoable = [];

function say(message) {
  const toast = find("#toast");
  toast.textContent = message;
  toast.hidden = false;
  clearTimeout(say.timer);
  say.timer = setTimeout(() => (toast.hidden = true), 5000);
}
addEventListener("unhandledrejection", (event) => (event.preventDefault(), say(event.reason.message)));

async function ask(path, method = "GET", body = undefined) {
  const response = await fetch(path, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

const load = async (path) => new DOMParser().parseFromString(await (await ask(path)).text(), "text/html").body;

async function repeat(seconds, refresh) {
  for (;;) {
    // The status line says what is wrong.
    if (!document.hidden) await refresh().catch(() => {});
    await new Promise((wake) => setTimeout(wake, 1000 * seconds));
  }
}

async function fill(target, path) {
  try {
    target.replaceChildren(...(await load(path)).childNodes);
  } catch (error) {
    target.replaceChildren(Object.assign(document.createElement("span"), { className: "trouble", textContent: error.message }));
  }
  target.removeAttribute("aria-busy");
}

// Rows that stay keep their elements, and so their images and the reader's unblurring.
async function refreshLive() {
  const query = new URLSearchParams(new FormData(find("#filters"))).toString();
  const fresh = find("#items", await load(`./?${query}`));
  if (query !== new URLSearchParams(new FormData(find("#filters"))).toString()) return;
  const known = new Map([...items.children].map((row) => [row.dataset.key, row]));
  const rows = [...fresh.children].map((row) => known.get(row.dataset.key) ?? row);
  for (const row of known.values()) if (!rows.includes(row)) row.remove();
  rows.forEach((row, place) => items.children[place] === row || items.insertBefore(row, items.children[place] ?? null));
}

// Nothing moves at or above the current card, or a key would label another than the one that was read.
const passed = new Set();
async function refreshQueue() {
  const fresh = await load("queue");
  find("#count").textContent = find("#count", fresh).textContent;
  const cards = [...items.children];
  const fixed = cards.slice(0, cards.indexOf(current()) + 1);
  const rest = [];
  for (const card of [...find("#items", fresh).children]) {
    const same = cards.find((each) => each.dataset.key === card.dataset.key);
    if (same) find(".spread", same).replaceWith(find(".spread", card));
    if (!passed.has(card.dataset.key) && !fixed.some((each) => each.dataset.card === card.dataset.card)) rest.push(same ?? card);
  }
  for (const card of cards) if (!fixed.includes(card) && !rest.includes(card)) card.remove();
  rest.forEach((card, place) => {
    const there = items.children[fixed.length + place];
    if (there !== card) items.insertBefore(card, there ?? null);
  });
  if (!current()) choose(items.firstElementChild);
}

async function refreshPost() {
  const standing = find("#standing", await load(location.href));
  if (!standing.isEqualNode(find("#standing"))) find("#standing").replaceWith(standing);
}

const current = () => find(".current");

function choose(card) {
  if (!card || !items) return;
  current()?.classList.remove("current");
  card.classList.add("current");
  card.scrollIntoView({ block: "nearest" });
}

function pass(card) {
  if (!items) return;
  passed.add(card.dataset.key);
  choose(card.nextElementSibling ?? card.previousElementSibling);
  card.classList.remove("current");
  card.remove();
}

function bringBack(card) {
  if (!items) return;
  passed.delete(card.dataset.key);
  items.insertBefore(card, current());
  choose(card);
}

async function label(card, label) {
  const form = find(".labelling", card);
  if (!form.reportValidity()) return;
  const { picture, note, link } = Object.fromEntries(new FormData(form));
  const scope = picture ? { scope: "picture", picture: Number(picture) } : {};
  const review = { label, note, link, reviewer: find("#reviewer")?.value, post_id: form.dataset.post, version: form.dataset.version };
  const sending = ask("api/reviews", "POST", { ...review, ...scope }).then((response) => response.json());
  const step = { card, sending };
  undoable.push(step);
  pass(card);
  try {
    await sending;
    say(`Labelled ${label}. Press u to undo.`);
  } catch (error) {
    undoable.splice(undoable.indexOf(step), 1);
    bringBack(card);
    throw new Error(`Not saved: ${error.message}`);
  }
}

async function undo() {
  const { card, sending } = undoable.pop() ?? {};
  if (!card) return say("Nothing to undo.");
  for (const { id } of (await sending)?.reviews ?? []) await ask(`api/reviews/${id}`, "DELETE");
  bringBack(card);
  say(sending ? "The review is withdrawn." : "It is back.");
}

const keys = {
  j: (card) => choose(card.nextElementSibling),
  k: (card) => choose(card.previousElementSibling),
  f: (card) => label(card, "fake"),
  r: (card) => label(card, "real"),
  s: (card) => (undoable.push({ card }), pass(card)),
  n: (card) => find("[name=note]", card).focus(),
  o: (card) => find("a.text", card)?.click(),
  b: (card) => card.querySelectorAll(".picture").forEach((each) => each.classList.toggle("shown")),
  p: (card) => {
    const scope = find("select", card);
    if (scope) scope.selectedIndex = (scope.selectedIndex + 1) % scope.length;
  },
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || (event.repeat && !"jk".includes(event.key))) return;
  if (event.target.matches("input:not([type=checkbox])")) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.name !== "token")) event.target.blur();
  } else if (event.key === "u") {
    undo();
  } else if (keys[event.key] && current()) {
    event.preventDefault();
    keys[event.key](current());
  }
});

addEventListener("click", async ({ target }) => {
  const [card, button] = [target.closest(".cards > li"), target.closest("button")];
  target.closest(".picture")?.classList.toggle("shown");
  choose(card);
  if (button?.dataset.label) await label(card, button.dataset.label);
  if (button?.dataset.withdraw) {
    await ask(`api/reviews/${encodeURIComponent(button.dataset.withdraw)}`, "DELETE");
    button.closest(".reviews > li")?.remove();
    say("The review is withdrawn.");
  }
});

addEventListener("submit", async (event) => {
  event.preventDefault();
  if (event.target.id !== "sign-in") return;
  await ask("sign-in", "POST", { token: event.target.token.value });
  location.reload();
});

if (page !== "refusal") {
  const [blur, reviewer] = [find("#blur"), find("#reviewer")];
  const showBlur = () => document.body.classList.toggle("blurred", blur.checked);
  blur.checked = JSON.parse(sessionStorage.blur ?? blur.checked);
  blur.onchange = () => ((sessionStorage.blur = blur.checked), showBlur());
  showBlur();
  if (reviewer) {
    reviewer.value = localStorage.reviewer ?? "";
    reviewer.oninput = () => (localStorage.reviewer = reviewer.value);
  }
  repeat(2, () => fill(find("#status"), "status"));
}
if (page === "live") {
  find("#filters").oninput = refreshLive;
  repeat(1, async () => find("#paused").checked || refreshLive());
} else if (page === "queue") {
  choose(items.firstElementChild);
  repeat(2, refreshQueue);
} else if (page === "post") {
  fill(find("#explanation"), `explanation${location.search}`);
  repeat(1, refreshPost);
}
