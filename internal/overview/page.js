// Draws the calendars and a date's details, and keeps a served page fresh.
// Whatever comes from data is added as text, never as markup.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const dialog = one("dialog");
const ui = document.body.dataset.ui;
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter(Boolean));
  return made;
}

// Times

const relative = new Intl.RelativeTimeFormat("en");
const absolute = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const time = (at) => element("time", { datetime: at });

function showTimes() {
  for (const shown of all("time")) {
    const at = new Date(shown.dateTime);
    const seconds = Math.max((Date.now() - at) / 1000, 1);
    const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]].find(([, length]) => seconds >= length);
    shown.textContent = `${absolute.format(at)} (${relative.format(-Math.floor(seconds / length), unit)})`;
    shown.title = shown.dateTime;
  }
}

// Calendars

// A block holds the dates whose names begin alike: a day of hours, a month of days, or a year of months.
const layouts = {
  hour: { prefix: 10, columns: 6, column: (date) => date.slice(11, 13) % 6, title: { dateStyle: "medium" } },
  day: { prefix: 7, columns: 7, column: (date) => (new Date(date).getUTCDay() + 6) % 7, title: { month: "short", year: "numeric" } },
  month: { prefix: 4, columns: 6, column: (date) => (date.slice(5, 7) - 1) % 6, title: { year: "numeric" } },
};
const blocksPerPage = matchMedia("(max-width: 46rem)").matches ? 4 : 12;
const loaded = new Map(); // by address
const cursors = new Map(); // the date that each pipeline's calendar is at
const rowOf = (name) => document.getElementById("p-" + name);

function load(row) {
  const address = row.dataset.src;
  if (!loaded.has(address)) loaded.set(address, fetchDates(address));
  return loaded.get(address).catch((error) => {
    loaded.delete(address);
    one(".calendar", row).replaceChildren("The dates could not be loaded.");
    throw error;
  });
}

// fetchDates also cuts the dates into pages of blocks, counting back from the newest.
async function fetchDates(address) {
  const reply = await fetch(address);
  const data = await new Response(reply.body.pipeThrough(new DecompressionStream("gzip"))).json();
  data.layout = layouts[data.unit];
  data.places = new Map(data.dates.map((d, i) => [d.date, i]));
  const blocks = [...Map.groupBy(data.dates, (d) => d.date.slice(0, data.layout.prefix))];
  data.pages = [];
  for (let end = blocks.length; end > 0; end -= blocksPerPage) data.pages.unshift(blocks.slice(Math.max(end - blocksPerPage, 0), end));
  data.pages.forEach((page, n) => page.forEach(([, dates]) => dates.forEach((d) => (d.page = n))));
  return data;
}

const describe = (d) => `${d.date}: ${d.state}` + (d.rows === undefined ? "" : `, ${count(d.rows, "row")}`);

// draw shows the page of the calendar that holds the cursor, and makes that date its one tab stop.
async function draw(row) {
  const name = row.dataset.pipeline;
  const data = await load(row);
  const cursor = data.dates[data.places.get(cursors.get(name))] ?? data.dates.at(-1);
  const calendar = one(".calendar", row);
  if (calendar.dataset.page !== String(cursor.page) || !one(".blocks", calendar)) {
    calendar.dataset.page = cursor.page;
    calendar.replaceChildren(...drawPage(name, data, cursor.page));
  }
  one(".cells [tabindex='0']", row)?.setAttribute("tabindex", -1);
  const cell = one(`.cells [data-date="${cursor.date}"]`, row);
  cell.tabIndex = 0;
  return cell;
}

function drawPage(name, data, page) {
  const { layout, pages } = data;
  const titles = new Intl.DateTimeFormat("en-GB", { ...layout.title, timeZone: "UTC" });
  const title = ([key]) => titles.format(new Date(key));
  const datesOf = (blocks) => blocks.flatMap(([, dates]) => dates);
  const most = Math.max(0, ...datesOf(pages[page]).map((d) => d.rows ?? 0));

  const bars = datesOf(pages[page]).map((d) => {
    const bar = element("i", { class: d.tone, "data-date": d.date, title: describe(d) });
    bar.style.height = `${d.rows === undefined && d.mark ? 100 : (100 * (d.rows ?? 0)) / (most || 1)}%`;
    return bar;
  });
  const blocks = pages[page].map((block) => {
    const cells = element("div", { class: "cells" }, block[1].map((d) => element("button",
      { class: d.tone, "data-date": d.date, tabindex: -1, title: describe(d), "aria-label": describe(d) },
      d.mark ?? String(parseInt(d.date.slice(layout.prefix + 1), 10)))));
    cells.style.setProperty("--columns", layout.columns);
    cells.firstChild.style.gridColumn = layout.column(block[1][0].date) + 1;
    return element("div", {}, element("h4", {}, title(block)), cells);
  });

  const options = pages.map((blocks, n) => {
    const wrong = datesOf(blocks).filter((d) => d.mark).length;
    return new Option(`${title(blocks[0])} to ${title(blocks.at(-1))}${wrong ? ` (${wrong} marked)` : ""}`, datesOf(blocks).at(-1).date, false, n === page);
  });
  const turn = (to, label, sign) =>
    element("button", { tabindex: -1, "aria-label": label, ...(options[to] ? { "data-turn": options[to].value } : { disabled: "" }) }, sign);
  const pager = pages.length > 1 && element("div", { class: "pager" },
    turn(page - 1, "Earlier", "‹"), element("select", { "aria-label": `Dates shown of ${name}` }, options), turn(page + 1, "Later", "›"));
  return [
    element("div", { class: "bar" }, element("small", {}, `Rows per date, up to ${most.toLocaleString("en")}`), pager),
    element("div", { class: "chart", "aria-hidden": true }, bars),
    element("div", { class: "blocks", role: "group", "aria-label": `Calendar of ${name}` }, blocks),
  ];
}

function moveTo(row, date) {
  cursors.set(row.dataset.pipeline, date);
  return draw(row);
}

async function moveInCalendar(event) {
  const row = event.target.closest(".pipeline");
  const move = {
    ArrowLeft: () => -1, ArrowRight: () => 1, ArrowUp: (columns) => -columns, ArrowDown: (columns) => columns,
    PageUp: (columns) => -4 * columns, PageDown: (columns) => 4 * columns, Home: () => -Infinity, End: () => Infinity,
  }[event.key];
  if (!move) return;
  event.preventDefault();
  const { dates, places, layout } = await load(row);
  const to = places.get(event.target.dataset.date) + move(layout.columns);
  (await moveTo(row, dates[Math.min(Math.max(to, 0), dates.length - 1)].date)).focus();
}

// A date's details

async function openDate(name, date) {
  const data = await load(rowOf(name));
  const d = data.dates[data.places.get(date)];
  if (!d) return;
  const line = (...parts) => element("div", {}, ...parts);
  const link = (path, text) => element("a", { href: `${ui}/workflows${path}` }, text);
  const run = ({ workflow, id }) => workflow && line(ui && id
    ? link(`/${encodeURIComponent(workflow)}/${encodeURIComponent(id)}/history`, workflow + " ↗")
    : element("small", {}, workflow));
  const published = d.versions?.[0].text === "published";
  const facts = {
    State: [element("span", { class: "badge " + d.tone }, d.state), d.reason && line(d.reason)],
    "Late since": d.late && time(d.late),
    Rows: d.rows !== undefined && `${d.rows.toLocaleString("en")}, from ${count(d.read, "row")} read`,
    Quarantine: published && [line(count(d.rejected ?? 0, "row")), d.rejected && data.rejects &&
      element("div", { class: "command" }, element("code", {}, `${data.rejects} ${date}`), element("button", { class: "copy" }, "Copy"))],
    Checks: published && (d.checks?.map((result, i) => line(`${data.checks[i]}: ${result}`)) ??
      (data.checks ? "They have changed since this version was published." : "None")),
    "Last failure": d.failure && [line(time(d.failure.at)), d.failure.text !== d.reason && line(d.failure.text), run(d.failure)],
    Versions: d.versions?.flatMap((v) => [line(v.text + " ", v.at && time(v.at), v.rows !== undefined && `, ${count(v.rows, "row")}`), run(v)]) ?? "None",
    Temporal: ui && link("?query=" + encodeURIComponent(`IdemPipeline='${name}' AND IdemDate='${date}'`), "All runs of this date ↗"),
  };
  dialog.replaceChildren(
    element("div", { class: "bar" }, element("h2", { id: "date-title" }, `${name} ${date}`), element("button", { class: "close" }, "Close")),
    element("dl", {}, Object.entries(facts).flatMap(([label, value]) => (value ? [element("dt", {}, label), element("dd", {}, value)] : []))));
  showTimes();
  if (!dialog.open) dialog.showModal();
}

// Lists: each is one tab stop, and the arrow keys move within it.

const stopsOf = (list) => all("summary, h3 a, button.dates, .copy", list);

function makeTabStop(list, stop) {
  for (const other of stopsOf(list)) other.tabIndex = other === stop ? 0 : -1;
}

function moveInList(event, list) {
  const stops = stopsOf(list).filter((stop) => stop.checkVisibility());
  const at = stops.indexOf(event.target);
  const next = stops[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: stops.length - 1 }[event.key]];
  if (at < 0 || !next) return;
  event.preventDefault();
  next.focus();
}

function filter() {
  const wanted = one("#filter")?.value.toLowerCase() ?? "";
  for (const row of all(".pipeline")) row.hidden = !row.dataset.pipeline.toLowerCase().includes(wanted);
  for (const list of all("[data-arrows]")) makeTabStop(list, stopsOf(list).find((stop) => !stop.closest("[hidden]")));
}

function reveal(hash) {
  const row = hash.startsWith("#p-") && document.getElementById(hash.slice(1));
  if (row) Object.assign(row, { hidden: false, open: true });
}

// Events

document.addEventListener("click", async ({ target }) => {
  const name = target.closest("[data-pipeline]")?.dataset.pipeline;
  const date = target.closest("[data-date]")?.dataset.date;
  if (date) {
    if (target.closest(".pipeline")) moveTo(rowOf(name), date);
    openDate(name, date);
  } else if (target.dataset.turn) {
    moveTo(rowOf(name), target.dataset.turn);
  } else if (target === dialog || target.matches(".close")) {
    dialog.close();
  } else if (target.matches(".copy")) {
    // Only a secure page has a clipboard. Elsewhere the command is left selected.
    getSelection().selectAllChildren(target.previousSibling);
    await navigator.clipboard?.writeText(target.previousSibling.textContent).then(() => (target.textContent = "Copied"));
  } else {
    reveal(target.closest("a")?.getAttribute("href") ?? "");
  }
});
document.addEventListener("keydown", (event) => {
  const list = event.target.closest("[data-arrows]");
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.target.closest(".cells")) moveInCalendar(event);
  else if (list) moveInList(event, list);
});
document.addEventListener("focusin", ({ target }) => {
  const list = target.closest("[data-arrows]");
  if (list && stopsOf(list).includes(target)) makeTabStop(list, target);
});
document.addEventListener("toggle", ({ target }) => target.open && target.dataset.src && draw(target), true);
document.addEventListener("input", async ({ target }) => {
  if (target.id === "filter") return filter();
  const row = target.closest(".pipeline");
  await moveTo(row, target.value);
  one("select", row).focus();
});

// Staying fresh

let served = one("main").innerHTML;

// refresh takes the server's page if it differs, and leaves the reader where they were.
async function refresh() {
  let page;
  try {
    const reply = await fetch(location.pathname, { signal: AbortSignal.timeout(20000) });
    page = reply.ok && new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    // The banner says so.
  }
  const main = page && one("main", page);
  one("#offline").hidden = Boolean(main);
  if (!main || dialog.open) return;
  one("#looked").replaceWith(one("#looked", page));
  document.title = page.title;
  if (main.innerHTML === served) return;
  served = main.innerHTML;

  // Draw the new page aside, so that nothing jumps.
  for (const details of all("details", main)) details.open = document.getElementById(details.id)?.open ?? details.open;
  const addresses = new Set(all("[data-src]", main).map((row) => row.dataset.src));
  for (const address of loaded.keys()) if (!addresses.has(address)) loaded.delete(address);
  await Promise.allSettled(all("[data-src][open]", main).map(draw));
  const focused = document.activeElement;
  const scope = focused.closest("main [id]");
  const place = scope && [scope, ...all("*", scope)].indexOf(focused);
  if (one("#filter", main)) one("#filter", main).value = one("#filter")?.value ?? "";
  one("main").replaceWith(main);
  filter();
  const again = scope && document.getElementById(scope.id);
  const cell = again && focused.closest(".cells") && one(`.cells [data-date="${focused.dataset.date}"]`, again);
  if (again) (cell || [again, ...all("*", again)][place])?.focus({ preventScroll: true });
}

async function tick() {
  try {
    if ("live" in document.body.dataset && !document.hidden) await refresh();
  } finally {
    showTimes();
    setTimeout(tick, 6000);
  }
}

showTimes();
filter();
reveal(location.hash);
all("[data-src][open]").forEach(draw);
setTimeout(tick, 6000);
