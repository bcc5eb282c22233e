// The explanation that the address's fragment asks for, so that it can be shared as a link.

import { $, clock, el, explainLink, setText } from "./dom.js";

const LOOK_BACK_MS = 3600_000;
const FEW_STEPS = 4;
const dialog = $("#story");
let asking = new AbortController(), askingHistory = new AbortController(), historyOf;

export function followFragment() {
  $("#close").onclick = () => dialog.close();
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  dialog.onclose = () => {
    if (dialog.open) return;
    asking.abort();
    history.replaceState(null, "", location.pathname + location.search);
  };
  addEventListener("hashchange", open);
  open();
}

async function open() {
  const { what, job, node, at } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  asking.abort();
  if (!what) return dialog.close();
  const { signal } = (asking = new AbortController());
  setText($("#story-title"), what);
  $("#story-body").replaceChildren(el("p.faint", "Replaying the log…"));
  if (!dialog.open) dialog.showModal();

  // Beginning at a checkpoint keeps the replay short, however long the log is.
  const since = at === "start" ? "" : Math.max(0, (Math.floor(at) || Date.now()) - LOOK_BACK_MS);
  const story = await ask({ what, job: job ?? "", since, ...(node && { node }) }, signal);
  if (signal.aborted) return;
  const whole = since !== "" && el("p", explainLink({ what, job, node, at: "start" }, "Replay the whole log"));
  if (story.error) {
    $("#story-body").replaceChildren(el("div", el("p.alarming", `No explanation: ${story.error}.`), whole));
    return;
  }
  const command = story.rulings.find((each) => each.id === what);
  setText($("#story-title"), command ? `The ${command.action} for ${story.title}` : `The story of ${story.title}`);
  $("#story-body").replaceChildren(el("div",
    command && ruling(command),
    el("h3", `How it stands at ${clock(story.now)}`), story.outlook.map((line) => el("p", line)),
    story.steps.length > 0 && [el("h3", "What happened"), ...steps(story.steps)],
    !command && story.rulings.length > 0 && [el("h3", "Its latest commands"), ...story.rulings.slice(-10).map(ruling)],
    story.notes.map((note) => el("p.faint", note)), story.notes.length > 0 && whole));
}

async function ask(question, signal) {
  try {
    const response = await fetch(`api/explain?${new URLSearchParams(question)}`, { signal });
    return response.ok ? await response.json() : { error: await response.text() };
  } catch {
    return { error: "the dashboard's server does not answer" };
  }
}

// A replay is costly, so it is made again only when the node's state has changed.
export async function showHistory(node, changedAt) {
  if (historyOf === (historyOf = JSON.stringify([node, changedAt]))) return;
  askingHistory.abort();
  if (!node) return;
  const { signal } = (askingHistory = new AbortController());
  const box = $("#history");
  box.replaceChildren(el("p.faint", "Replaying the log…"));
  const story = await ask({ what: node, node: "", since: Date.now() - LOOK_BACK_MS }, signal);
  if (signal.aborted) return;
  const told = story.error ? el("p.faint", `No history: ${story.error}.`) : el("ol.steps", story.steps.map(step));
  box.replaceChildren(told, el("p", explainLink({ what: node, node: 1, at: "start" }, "Replay the whole log")));
  box.scrollTop = box.scrollHeight;
}

function ruling(row) {
  const settings = Object.entries(row.settings).map(([name, value]) => `${name}=${value}`).join(", ");
  const tries = row.tries.map((each) => [
    `Try ${each.number}`,
    `${clock(each.time)}${each.force ? ", by force" : ""}, ${each.answers.length ? `answered ${each.answers.join("; ")}` : "no answer"}`,
  ]);
  const facts = [["Command", `${row.action} ${row.task ?? ""} [${row.id}]`], ["Why", row.why], ["Rule", `${row.reason}: ${row.rule}`], ["Settings", settings], ...tries];
  return el("dl.ruling", facts.flatMap(([name, text]) => [el("dt", name), el("dd", text)]));
}

// What came before the subject was first known is only background, so it is folded away.
function steps(rows) {
  const first = rows.findIndex((row) => row.kind === "known") - 1;
  if (first < FEW_STEPS) return [el("ol.steps", rows.map(step))];
  const earlier = el("details", el("summary.faint", `${first} earlier steps`), el("ol.steps", rows.slice(0, first).map(step)));
  return [earlier, el("ol.steps", rows.slice(first).map(step))];
}

function step(row) {
  const leads = row.kind === "event" || row.kind === "timer";
  const item = el(`li.is-${row.kind}`, el("time.faint", leads && clock(row.time)), el("span", `${row.text}.`));
  if (row.offset !== null) item.title = `${row.shard}, offset ${row.offset}`;
  return item;
}
