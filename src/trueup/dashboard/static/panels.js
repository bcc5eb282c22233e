// Draws the page from one answer of api/state.

import { $, age, clock, el, explainLink, fill, here, number, plural, printable, setText, viewLink } from "./dom.js";
import { VERDICTS, bar, glance } from "./glance.js";
import { showHistory } from "./story.js";

export function draw(state) {
  const { status, query } = state;
  const none = (words) => (query || state.node ? null : words);
  glance(state);
  const wrong = [...status.warnings, ...status.attention];
  list("attention", { total: wrong.length, rows: wrong }, concern, (row) => row.kind);
  list("holds", state.holds, hold, (row) => [row.by, row.scope, row.begins]);
  list("withheld", state.withheld, withheld, identity, state.hold && "Nothing, now.");
  list("approvals", state.approvals, awaiting, identity);
  list("tasks", state.tasks, task, identity, state.node && !query ? "None." : none("None."));
  list("jobs", state.jobs, job, (row) => row.job, none("The scheduler has told of no job."));
  list("nodes", state.nodes, node, (row) => row.node, none("No node is known."));
  list("stuck", state.stuck, stuck, identity);
  list("commands", state.commands, command, (row) => row.id, query ? null : "None has been sent.");
  list("findings", state.findings, finding, JSON.stringify, status.findings === null && "These rights do not cover the findings topic.");
  const partitions = status.partitions.map((each) => ({ ...each, age: age(each.age), old: status.old.includes(each.name) }));
  fill($("#partitions .rows"), partitions, partition, (row) => row.name);
  subject(state.node);

  setText($("#tasks h2 span"), state.node ? "Its tasks" : query ? "Tasks" : "Drifted tasks");
  setText($("#withheld h2 span"), `Withheld by ${state.hold}`);
  $("#withheld .aside").href = viewLink({ ...here(), hold: null, scope: null, withheld: null }).href;
  const found = ["tasks", "jobs", "nodes", "commands", "findings"].some((name) => state[name].total);
  $("#ask").hidden = !query;
  fill($("#ask"), query ? [[query, found]] : [], ([what]) =>
    el("span.faint", !found && el("b", "Nothing matches. "), "Finished tasks and old commands are not listed. ",
      explainLink({ what }, `Look “${what}” up in the log`)), () => "");
}

const identity = (row) => [row.job, row.name, row.command?.id];

// With no `empty` text, an empty section is hidden.
function list(name, { total, rows, from, size, count = total }, build, identify, empty) {
  const section = $(`#${name}`);
  section.hidden = !total && !empty;
  section.classList.toggle("empty", !total);
  fill(section.querySelector(".rows"), rows, build, identify);
  const small = section.querySelector("h2 small");
  if (small) setText(small, count ? number(count) : "");
  const turn = (to, words) => Object.assign(viewLink({ ...here(), [name]: to || null }, words), { className: "turn" });
  const parts = total > rows.length ? [
    ["range", el("span", `${number(from + 1)} to ${number(from + rows.length)} of ${number(total)}`)],
    from > 0 && ["previous", turn(from - size, "Previous")],
    from + size < total && ["next", turn(from + size, "Next")],
  ] : [!total && empty && ["range", el("span", empty)]];
  const shown = parts.filter(Boolean).map(([key, part]) => ({ key, part, is: [part.textContent, part.href] }));
  fill(section.querySelector(".more"), shown, (each) => each.part, (each) => each.key);
}

const nodeLink = (name) => viewLink({ node: name }, name);
const joined = (parts, between) => parts.filter(Boolean).flatMap((part, place) => (place ? [between, part] : [part]));

function names({ job, task, node }) {
  const what = job ? explainLink(task ? { what: task, job } : { what: job }, task ? `${job}/${task}` : job) : task;
  return joined([what, node && nodeLink(node)], " on ");
}

const note = (tone, tag, body, aside) => el("li", el(`span.tag.${tone}`, tag), el("div", body), el("span.aside", aside));

function concern(row) {
  const named = (row.examples ?? []).map((each) => el("span", names(each)));
  const more = named.length > 0 && row.count > named.length && `and ${number(row.count - named.length)} more`;
  return note("kill", row.kind, [
    el("p", row.why, named.length > 0 && ": ", joined([...named, more], ", ")),
    row.advice && el("p.faint", `What to do: ${row.advice}`)]);
}

function hold(row) {
  const count = `${number(row.withheld)} withheld`;
  return note("held", row.by, [
    el("p", el("b", row.scope), `: ${row.why}`, row.since && `, since ${clock(row.since)}`),
    el("p.faint", `Lifted by ${row.lift}`, row.run && [": ", el("code", row.run)]),
  ], row.withheld ? viewLink({ ...here(), hold: row.by, scope: row.scope, withheld: null }, count) : count);
}

function withheld(row, more) {
  const { command } = row;
  const about = row.task || !row.job ? names(row) : [...names(row), `, ${row.name}`];
  return note(command?.action === "kill" ? "kill" : "action", command?.action ?? "waits", [
    el("p", about, command && el("span.faint", ` ${command.reason}`)), el("p.faint", row.known), more,
  ], command && explainLink({ what: command.id, at: Date.parse(command.since) }, `since ${clock(command.since)}`));
}

const awaiting = (row) => withheld(row, el("p.faint", "To let it go: ", el("code", `trueup approve ${row.command.id}`)));

function finding(row) {
  const about = names(row);
  return note("held", row.kind, [
    el("p", about, about.length > 0 && ": ", row.why), row.advice && el("p.faint", `What to do: ${row.advice}`),
  ], el("time.faint", clock(row.time)));
}

function job(row) {
  const tags = Object.keys(VERDICTS).filter((name) => name !== "agreed" && row[name]);
  return el("tr",
    el("td", el("div.name", explainLink({ what: row.job }, row.job))),
    el("td.number.wanted", number(row.wanted)), el("td.number.found", number(row.found)), el("td.wide", bar(row)),
    el("td.tags", tags.map((name) => el(`span.tag.${name}`, `${number(row[name])} ${name}`))));
}

function task(row) {
  const doing = row.commands.filter((each) => each.action !== "probe")
    .map((each) => `${each.action} ${each.held_by ? `held by ${each.held_by}` : each.state === "stuck" ? "stuck" : "sent"}`);
  const facts = [...(row.task ? [row.want ? `record ${row.want}` : "no record", row.state && `reported ${row.state}`] : []), ...doing];
  const cell = el("td",
    el("div.name", explainLink(row.task ? { what: row.task, job: row.job } : { what: row.job }, row.name)),
    el("p.faint.small", facts.filter(Boolean).join(", ")));
  cell.title = printable(row.known);
  return el("tr",
    el("td.verdict", el(`span.tag.${row.verdict}`, row.verdict)), cell,
    Object.assign(el("td.job", el("div.name", row.job)), { title: printable(row.job) }),
    el(row.node ? "td.on" : "td", el("div.name", joined([row.node, ...row.also_on].map((each) => each && nodeLink(each)), ", "))));
}

function node(row) {
  const { witness } = row;
  const link = viewLink({ node: row.node },
    el("b.name", row.node),
    el("span.faint", joined([row.state !== "up" && (row.state ?? "no state"), plural(row.alive, "task")], ", ")),
    row.drifted > 0 && el("span.alarming", `${number(row.drifted)} drifted`),
    row.faults.map((kind) => el("span.alarming", kind.replaceAll("_", " "))),
    el("span.faint", witness ? `witness ${witness.state}` : "no witness"));
  link.className = `node is-${row.troubled && row.state !== "down" ? "troubled" : row.state}`;
  return el("li", link);
}

function subject(row) {
  $("#node").hidden = !row;
  showHistory(row?.node, row?.since);
  if (!row) return;
  fill($("#node h2 span"), [row.node], (name) => el("span", `Node ${name}`), () => "");
  const facts = [
    ["State", row.state ? `${row.state} since ${clock(row.since)}` : "not known"],
    ["Why", row.why],
    ["Heartbeat", row.heard ? clock(row.heard) : "it sends none"],
    ["Witness", row.witness ? `${row.witness.known}; last heard at ${clock(row.witness.heard)}` : "none"],
    ["Tasks", `${number(row.alive)} alive, ${number(row.drifted)} drifted`],
    ["Labels", Object.entries(row.labels).map(([name, value]) => `${name}=${value}`).join(", ") || "none"],
  ];
  fill($("#node dl"), facts, ([name, text]) => el("div", el("dt", name), el("dd", text)), ([name]) => name);
}

function command(row) {
  const notes = [row.reason, row.try > 1 && `try ${row.try}`, row.force && "by force"];
  return entry(row, row.first ?? "start", notes, clock(row.time), row.why);
}

function stuck({ command, ...row }) {
  const why = `It was refused, or its tries changed nothing. Tries: ${command.tries}.`;
  return entry({ ...row, ...command }, Date.parse(command.since), [command.reason], clock(command.since), why);
}

function entry(row, at, notes, time, why) {
  const subject = [row.job, row.task ?? (row.slot == null ? null : `slot ${row.slot}`)].filter(Boolean).join(" / ");
  return el("li", explainLink({ what: row.id, at },
    el(`span.tag.${row.action === "kill" ? "kill" : "action"}`, row.action),
    el("span.name", el("b", subject || row.node), " ", el("span.faint.small", notes.filter(Boolean).join(", "))),
    el("time.faint.small", time),
    el("span.why.name.faint.small", why)));
}

function partition(row) {
  return el(row.old ? "tr.alarming" : "tr",
    el("td", row.name), el("td", el("div.name", row.worker ?? "-")), el("td.wide", row.claimed_by ?? "-"),
    el("td.number", number(row.lag)), el("td.number", row.age));
}
