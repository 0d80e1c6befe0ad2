"use strict";
// Text from rows only ever goes into textContent or value. The server draws the page, and escapes it.
const $ = (id) => document.getElementById(id);
const { here, dag, outcome, uploadBytes } = document.body.dataset;
const editor = $("editor");
let query = location.search;
let cell = null;
let shows = 0;
let checks = 0;

function say(text, mood = "") {
  $("status").textContent = text;
  $("status").className = mood;
}

// A message lies over the rows, so it goes as soon as the person moves on.
for (const kind of ["pointerdown", "keydown"]) {
  document.addEventListener(kind, () => $("status").className === "busy" || say(""));
}

async function ask(address, body) {
  const isFile = body instanceof Blob;
  const headers = { "X-Rowgate": "1", "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const answer = await fetch(address, body && { method: "POST", headers, body: isFile ? body : JSON.stringify(body) });
  if (answer.status === 401) throw new Error("Your login has ended. Reload the page.");
  const said = await answer.json().catch(() => ({}));
  if (!answer.ok) throw new Error(typeof said.detail === "string" ? said.detail : `The server answered ${answer.status}.`);
  return said;
}

async function show(next = query) {
  const turn = ++shows;
  const answer = await fetch(here + (query = next));
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (turn !== shows) return;
  if (!page.getElementById("rows")) throw new Error(page.querySelector(".note")?.textContent ?? "Reload the page.");
  const focus = document.activeElement;
  const scrolled = document.querySelector(".sheet")?.scrollLeft;
  for (const part of document.querySelectorAll("[data-part]")) part.replaceWith(page.getElementById(part.id));
  document.querySelector(".sheet")?.scrollTo(scrolled ?? 0, 0);
  if (!focus.isConnected) ($(focus.id) ?? document.querySelector(".sheet") ?? $("search")).focus({ preventScroll: true });
  history.replaceState(null, "", here + query);
}

const telling = (work) => work.catch((error) => say(error.message, "bad"));

async function change(verb, body) {
  const { message } = await ask(`${here}/${verb}`, body);
  if (editor.open) editor.close();
  await show();
  say(message);
}

function afterPause(work) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, 200);
  };
}

const rowOf = (element) => JSON.parse(element.closest("tr")?.dataset.id ?? "null");
const typed = () => ({ ...cell, value: $("value").value, everywhere: $("everywhere").checked });

function verdict(text, mood = "") {
  $("verdict").textContent = text;
  $("verdict").className = mood;
}

async function check() {
  const turn = ++checks;
  const found = await ask(`${here}/check`, typed()).catch((error) => ({ refusals: [error.message] }));
  if (turn !== checks) return;
  $("alike").hidden = !(found.alike > 1);
  $("alike").lastChild.textContent = `Apply to all ${found.alike?.toLocaleString("en")} rows that have the same value`;
  if (found.refusals.length) verdict(found.refusals.join(" "), "bad");
  else if (!found.is_checked) verdict("This cannot be checked here. The next run checks it.");
  else if (found.others.length) verdict(`This value passes. Still wrong in the row: ${found.others.join(" ")}`, "good");
  else verdict("This value passes, and so does the row.", "good");
}

function edit(button) {
  const { column, value, was } = button.dataset;
  cell = { id: rowOf(button), column: JSON.parse(column) };
  $("editing").textContent = `Correct ${cell.column} in row ${cell.id}`;
  $("source").textContent = `The source has: ${(was ?? value).slice(0, 200) || "nothing"}`;
  $("value").value = value === "•••" ? "" : value;
  $("withdraw").hidden = was === undefined;
  $("alike").hidden = true;
  $("everywhere").checked = false;
  verdict("");
  editor.showModal();
  $("value").select();
  check();
}

async function loadNow(button) {
  // After a failed run, its good rows are not loaded either, so its request is made again.
  const conf = JSON.parse(button.dataset.conf);
  const { is_paused: isPaused } = await ask(dag);
  if (isPaused) throw new Error("This DAG is paused, so no run would start. Unpause it first. Your corrections are kept.");
  let run = await ask(`${dag}/dagRuns`, { logical_date: null, conf });
  const id = encodeURIComponent(run.dag_run_id);
  while (!["success", "failed"].includes(run.state)) {
    say(run.state === "queued" ? "The run is waiting to start…" : "Loading…", "busy");
    await new Promise((resume) => setTimeout(resume, 1500));
    run = await ask(`${dag}/dagRuns/${id}`);
  }
  const { message } = await ask(`${outcome}/${id}`);
  await show();
  say(message, run.state === "failed" ? "bad" : "");
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("button, [data-go]");
  if (!target) return;
  const { act, order, query: all = "" } = target.dataset;
  if (target.matches("[data-go]")) {
    event.preventDefault();
    telling(show(target.getAttribute("href")));
  } else if (target.matches(".cell")) edit(target);
  else if (act) telling(change(act + all, { id: rowOf(target), order }));
  else if (target.id === "load" && $("status").className !== "busy") say("Starting…", "busy"), telling(loadNow(target));
  else if (target.id === "choose") $("file").click();
  else if (target.id === "cancel") editor.close();
  else if (target.id === "withdraw") change("withdraw", cell).catch((error) => verdict(error.message, "bad"));
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (step && event.target.matches(".cell")) {
    const from = event.target.parentElement;
    const row = from.closest("table").rows[from.parentElement.rowIndex + step[0]];
    row?.cells[from.cellIndex + step[1]]?.querySelector(".cell")?.focus();
    event.preventDefault();
  } else if (event.key === "Enter" && event.target.id === "value" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

$("search").addEventListener("input", afterPause(() => {
  const next = new URLSearchParams(query);
  next.set("q", $("search").value);
  next.delete("start");
  telling(show(`?${next}`));
}));

if (editor) {
  $("value").addEventListener("input", afterPause(check));
  editor.addEventListener("submit", (event) => {
    event.preventDefault();
    change("fix", typed()).catch((error) => verdict(error.message, "bad"));
  });
  $("file").addEventListener("change", async () => {
    const [file] = $("file").files;
    if (file.size > uploadBytes) say(`A workbook may have ${uploadBytes / 2 ** 20} MB. Delete the rows that you left alone.`, "bad");
    else say("Reading the workbook…"), await telling(change("upload", file));
    $("file").value = "";
  });
}
