// Draws the page from one answer of api/state.

import { $, age, clock, el, explainLink, fill, number, plural, printable, setText } from "./dom.js";

const VERDICTS = {
  agreed: "wanted, and alive",
  waiting: "wanted, and not yet reported",
  missing: "wanted, and not there",
  unwanted: "alive, though its record or a rule says that it should not be",
  unknown: "alive with no record",
  exempt: "alive, and left alone because its record cannot be trusted",
};
const DRIFTED = ["missing", "unwanted", "unknown", "exempt"];

export function draw(state) {
  const { status, query } = state;
  const none = (otherwise) => (query ? "None matches." : otherwise);
  glance(status);
  list("#warnings", all(status.warnings), warning);
  list("#holds", state.holds, hold);
  list("#jobs", state.jobs, job, none("The scheduler has told of no job."));
  list("#tasks", state.tasks, task, none("None."));
  list("#nodes", state.nodes, node, none("No node is known."));
  list("#stuck", { total: status.commands.stuck, rows: status.stuck }, stuck);
  list("#findings", all(status.findings ?? []), finding);
  list("#commands", state.commands, command, none("None has been sent."));
  const partitions = status.partitions.map((each) => ({ ...each, age: age(each.age), old: status.old.includes(each.name) }));
  fill($("#partitions .rows"), partitions, partition);
  setText($("#tasks h2 span"), query ? "Tasks" : "Drifted tasks");
  $("#ask").hidden = !query;
  fill($("#ask"), query ? [query] : [], (what) =>
    el("span.faint", "Finished tasks and old commands are not listed. ", explainLink({ what }, `Look “${what}” up in the log`)));
}

const all = (rows) => ({ total: rows.length, rows });

// With no `empty` text, an empty section is hidden.
function list(selector, { total, rows }, build, empty) {
  const section = $(selector);
  section.hidden = !total && !empty;
  section.classList.toggle("empty", !total);
  fill(section.querySelector(".rows"), rows, build);
  const count = section.querySelector("h2 small");
  if (count) setText(count, total ? number(total) : "");
  const more = total > rows.length ? `The first ${rows.length} of ${number(total)}.` : "";
  setText(section.querySelector(".more"), total ? more : empty ?? "");
}

function glance(status) {
  const { tasks, nodes, commands, workers, sync, rules } = status;
  const drifted = DRIFTED.reduce((sum, name) => sum + tasks[name], 0);
  const calm = tasks.wanted || tasks.found ? "No drift" : "No tasks";
  setText($("#headline"), drifted ? `${plural(drifted, "task")} drifted, in ${plural(status.jobs_astray, "job")}` : calm);
  setText($("#totals"), `${number(tasks.wanted)} wanted, ${number(tasks.found)} found, in ${plural(status.jobs, "job")}`);
  fill($("#drift"), [tasks], bar);
  const shown = Object.keys(VERDICTS).filter((name) => tasks[name] || name !== "exempt");
  fill($("#legend"), shown.map((name) => [name, tasks[name]]), ([name, count]) =>
    Object.assign(el(`li.${name}${count ? "" : ".faint"}`, el("i"), el("b", number(count)), ` ${name}`), { title: VERDICTS[name] }));

  const lag = status.partitions.reduce((sum, each) => sum + each.lag, 0);
  const others = Object.entries(nodes).filter(([name, count]) => count && name !== "up");
  const stale = Object.entries(status.stale);
  const figures = [
    ["Nodes", `${number(nodes.up)} up`, others.map(([name, count]) => `${number(count)} ${name}`).join(", "), nodes.down + nodes.unknown > 0],
    ["Commands", `${number(commands.open)} open`, `${number(commands.held)} held, ${number(commands.stuck)} stuck`, commands.stuck > 0],
    ["Last sync", sync.age === null ? "none yet" : `${age(sync.age)} ago`, sync.required ? "" : "ticks serve as syncs", sync.age === null || sync.age > 60],
    ["Workers", workers === null ? "unknown" : number(workers.length), `lag ${number(lag)}`, workers?.length === 0],
    ["Rules", `version ${rules.version}`, rules.why ? `switch ${rules.state.replace("_", " ")}: ${rules.why}` : "", false],
    ["Stale records", number(stale.reduce((sum, [, count]) => sum + count, 0)), stale.map(([type, count]) => `${number(count)} ${type}`).join(", "), false],
  ];
  fill($("#figures"), figures, ([name, value, detail, alarming]) =>
    el(alarming ? "div.alarming" : "div", el("dt", name), el("dd", value), el("dd.faint", detail)));
}

function bar(drift) {
  const parts = Object.keys(VERDICTS).filter((name) => drift[name]);
  return el("div.bar", parts.map((name) => {
    const part = Object.assign(el(`i.${name}`), { title: `${number(drift[name])} ${name}` });
    part.style.flexGrow = drift[name];
    return part;
  }));
}

function hold(row) {
  const since = row.since ? `, since ${clock(row.since)}` : "";
  return el("li",
    el("span.tag.held", row.by),
    el("div",
      el("p", el("b", row.scope), `: ${row.why}${since}`),
      el("p.faint", `Lifted by ${row.lift}`, row.run && [": ", el("code", row.run)])),
    el("span.withheld", `${number(row.withheld)} withheld`));
}

function warning(row) {
  return el("li", el("span.tag.kill", row.kind), el("div", el("p", row.why), el("p.faint", `What to do: ${row.advice}`)));
}

function finding(row) {
  const subject = [row.job, row.task, row.node].filter(Boolean).join(" / ");
  return el("li",
    el("span.tag.held", row.kind),
    el("div",
      el("p", subject && [el("b", subject), ": "], row.why),
      row.advice && el("p.faint", `What to do: ${row.advice}`)),
    el("span.withheld", `${number(row.count)}, last at ${clock(row.time)}`));
}

function job(row) {
  const tags = ["waiting", ...DRIFTED].filter((name) => row[name]).map((name) => el(`span.tag.${name}`, `${number(row[name])} ${name}`));
  return el("tr",
    el("td.name", explainLink({ what: row.job }, row.job)),
    el("td.number", number(row.wanted)), el("td.number", number(row.found)), el("td.wide", bar(row)), el("td", tags));
}

function task(row) {
  const name = row.task + (row.attempt ? ` (attempt ${row.attempt})` : "");
  return el("tr",
    el("td.name", explainLink({ what: row.task, job: row.job }, name)),
    el("td.name", el("span", row.job)), el("td.name", el("span", row.node ?? "-")), el("td", row.want ?? "none"),
    el("td", row.zombie ? "zombie" : row.found), el("td", el(`span.tag.${row.verdict}`, row.verdict)));
}

function node(row) {
  const labels = Object.entries(row.labels).map(([name, value]) => `${name}=${value}`);
  const detail = row.state === "up" ? plural(row.alive, "task") : `${row.state}, ${plural(row.alive, "task")}`;
  const button = el(`button.node.is-${row.state}`, el("b", row.node), el("span.faint", detail));
  button.title = printable([`${row.state} since ${clock(row.since)}`, ...labels].join(", "));
  button.dataset.search = row.node;
  return el("li", button);
}

function command(row) {
  const notes = [row.reason, row.try > 1 && `try ${row.try}`, row.force && "by force"];
  return entry(row, row.first ?? "start", notes, clock(row.time), row.why);
}

function stuck(row) {
  const why = `It was refused, or its tries changed nothing. Tries: ${row.tries}.`;
  return entry(row, Date.parse(row.first_try), [row.reason], clock(row.first_try), why);
}

function entry(row, at, notes, time, why) {
  const subject = [row.job, row.task ?? (row.slot == null ? null : `slot ${row.slot}`)].filter(Boolean).join(" / ");
  return el("li", explainLink({ what: row.id, at },
    el(`span.tag.${row.action === "kill" ? "kill" : "action"}`, row.action),
    el("span.subject", el("b", subject || row.node), " ", el("span.faint", notes.filter(Boolean).join(", "))),
    el("time.faint", time),
    el("span.why.faint", why)));
}

function partition(row) {
  return el(row.old ? "tr.alarming" : "tr",
    el("td", row.name), el("td", row.worker ?? "-"), el("td", row.claimed_by ?? "-"),
    el("td.number", number(row.lag)), el("td.number", row.age));
}
