// Every page is whole without this script. It fetches the same page again and changes only what differs, so that
// focus, scrolling, ticked boxes and half-typed words stay where they are.

const REST_MS = 1000;
const REST_PER_FETCH = 5; // A page that is slow to make is asked for less often.
const KEPT_CHARACTERS = 400_000;
const PLAY_STEPS = 120;
const PLAY_STEP_MS = 250;

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// Changing a page in place

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return;
  }
  if (old.hasAttribute("data-keep") || fresh.hasAttribute("data-unchanged") || old.isEqualNode(fresh)) return;
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...old.children].filter((each) => each.id)) {
    if (wanted.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  const unnamed = [...old.childNodes].filter((child) => !child.id);
  const pairs = [...fresh.childNodes].map((child) => {
    if (child.id) return [byId.get(child.id), child];
    const at = unnamed.findIndex((each) => each.nodeName === child.nodeName);
    return [at < 0 ? undefined : unnamed.splice(at, 1)[0], child];
  });
  for (const child of unnamed) child.remove();
  let next = old.firstChild;
  for (const [match, child] of pairs) {
    // To move an element is to take its focus, so text makes way for it and not the reverse.
    while (match?.nodeType === Node.ELEMENT_NODE && next && next.nodeType !== Node.ELEMENT_NODE) {
      [next] = [next.nextSibling, next.remove()];
    }
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// The rows stay as they are while the reader is among them, and each still shows its job's news.
function pinnedRows() {
  const rows = one("#rows");
  const isHeld = rows && (rows.matches(":hover, :has(:checked, :focus-visible)") || isSelected(rows));
  if (!isHeld && !(rows?.getBoundingClientRect().top < 0)) return "";
  return [...rows.children].map((row) => row.id.replace("job-", "")).join(",");
}

async function refresh(url, { pins = true } = {}) {
  const pinned = pins ? pinnedRows() : "";
  const answer = await fetch(url, { headers: { "X-Refresh": "1", "X-Pinned": pinned }, signal: AbortSignal.timeout(60_000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (answer.status >= 500 || !page.getElementById("main")) throw new Error(answer.statusText);
  // What a refresh leaves out can be kept only by the page that has it.
  if (answer.status === 401 || (one("#error") && answer.ok && pins)) return location.reload();
  if (pins && pinnedRows() !== pinned) return;
  document.title = page.title;
  morph(document.body, page.body);
  prepare();
}

// Live updates

let isPaused = false;

function showPulse(isBroken) {
  const pulse = one("#pulse");
  if (!pulse) return;
  const text = isPaused ? "Paused" : isBroken ? "Reconnecting" : "Live";
  if (pulse.textContent !== text) pulse.textContent = text;
  pulse.className = isPaused ? "quiet paused" : isBroken ? "quiet broken" : "quiet";
}

async function stayLive() {
  let restMs = REST_MS;
  while (document.body.hasAttribute("data-live")) {
    await sleep(restMs);
    if (isPaused || document.hidden) continue;
    const began = performance.now();
    try {
      await refresh(location.href);
      await followOutput();
      showPulse(false);
      restMs = Math.max(REST_MS, REST_PER_FETCH * (performance.now() - began));
    } catch {
      showPulse(true);
      restMs = 2 * REST_MS;
    }
  }
}

// A run's output

let hasReturned = false;

async function followOutput() {
  const box = one("[data-source]");
  if (!box) return;
  const answer = await fetch(`${box.dataset.source}&offset=${box.dataset.offset}&held=${box.dataset.held}`);
  const { pieces, offset, held, skipped_bytes: skipped } = await answer.json();
  const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  if (skipped) write(box, true, `\n[${skipped.toLocaleString("en")} bytes are only in the download]\n`);
  for (const [isError, text] of pieces) write(box, isError, text);
  Object.assign(box.dataset, { offset, held });
  if (!pieces.length) return;
  let excess = box.textContent.length - (isAtEnd ? 1 : 10) * KEPT_CHARACTERS;
  while ((excess -= box.firstChild?.textContent.length) > 0) box.firstChild.remove();
  if (isAtEnd) box.scrollTop = box.scrollHeight;
}

// As on a terminal, what follows a carriage return replaces its line.
function write(box, isError, text) {
  for (const part of text.replaceAll("\r\n", "\n").split(/(\r)/).filter(Boolean)) {
    if (hasReturned && part !== "\r" && part[0] !== "\n") eraseLine(box);
    hasReturned = part === "\r";
    if (hasReturned) continue;
    box.append(Object.assign(document.createElement("span"), { className: isError ? "stderr" : "", textContent: part }));
  }
}

function eraseLine(box) {
  while (box.lastChild && !box.lastChild.textContent.includes("\n")) box.lastChild.remove();
  const last = box.lastChild;
  if (last) last.textContent = last.textContent.slice(0, last.textContent.lastIndexOf("\n") + 1);
}

// Selecting jobs

let lastTicked;

function showSelection() {
  if (!one("#verbs")) return;
  const boxes = all("#rows input");
  const count = boxes.filter((box) => box.checked).length;
  const isEvery = one("#every").checked;
  Object.assign(one("#whole-page"), { checked: count === boxes.length, indeterminate: count > 0 && count < boxes.length });
  const text = count && !isEvery ? `${count} selected` : "";
  if (one("#selected").textContent !== text) one("#selected").textContent = text;
  for (const button of all("#verbs button")) button.disabled = !count && !isEvery;
}

function tick(box, isRange) {
  const boxes = all("#rows input");
  const ends = [boxes.indexOf(box), boxes.indexOf(lastTicked)];
  if (box.id === "whole-page") for (const each of boxes) each.checked = box.checked;
  else if (isRange && !ends.includes(-1)) {
    for (const each of boxes.slice(Math.min(...ends), Math.max(...ends) + 1)) each.checked = box.checked;
  }
  if (box.id !== "every") one("#every").checked = false; // Or a box that was cleared would not spare its job.
  lastTicked = box;
  showSelection();
}

// The time slider of a recording

let isSeeking = false;
let playing = null;

async function seek() {
  if (isSeeking) return;
  isSeeking = true;
  try {
    for (let shown; shown !== one("#slider").value; ) {
      shown = one("#slider").value;
      const url = new URL(location.href);
      url.searchParams.set("at", Number(shown).toFixed(3));
      await refresh(url, { pins: false });
      history.replaceState(null, "", url);
    }
  } catch {
    one("#time output").textContent = "The replay does not answer";
    if (playing) playOrPause();
  } finally {
    isSeeking = false;
  }
}

async function playOrPause() {
  const slider = one("#slider");
  const hasEnded = () => slider.valueAsNumber >= Number(slider.max);
  const ours = (playing = playing ? null : {});
  if (ours && hasEnded()) slider.value = 0;
  one("#play").textContent = ours ? "Pause" : "Play";
  while (ours && playing === ours) {
    slider.valueAsNumber += slider.max / PLAY_STEPS;
    await Promise.all([seek(), sleep(PLAY_STEP_MS)]);
    if (hasEnded() && playing === ours) playOrPause();
  }
}

// Wiring

function prepare() {
  for (const control of all("#pulse, #play, #whole-page")) control.hidden = false;
  showSelection();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  for (const menu of all(".menu[open]")) menu.open = menu.contains(target);
  if (target.matches("#list input[type=checkbox]")) tick(target, event.shiftKey);
  if (target.id === "play") playOrPause();
  if (target.id === "pulse") {
    isPaused = !isPaused;
    showPulse(false);
  }
});

document.addEventListener("input", ({ target }) => target.id === "slider" && seek());

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox], [type=range])");
  if (event.key === "Escape") {
    for (const menu of all(".menu[open]")) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  }
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const links = all("#rows .fill a:first-child");
  const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  if (event.key === "/") one("input[type=search]")?.select();
  else if (event.key === "j" || event.key === "k") links[Math.max(0, at + (event.key === "j" ? 1 : -1))]?.focus();
  else if (event.key === "x") links[at]?.closest("tr").querySelector("input")?.click();
  else return;
  event.preventDefault();
});

const zone = `armada-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
const knewZone = document.cookie.split("; ").includes(zone);
document.cookie = `${zone}; path=/; max-age=31536000; samesite=lax`;

// Or else Back and Reload would lead to the browser's warning about sending a form again.
if (document.body.hasAttribute("data-posted")) history.replaceState(null, "", document.referrer || "/");

prepare();
for (const box of all("[data-source]")) box.scrollTop = box.scrollHeight;
if (!knewZone && one("#foot") && !one(".dialog")) refresh(location.href).catch(() => showPulse(true));
stayLive();
