// The top of the page: the headline, the drift now and over time, and the figures.

import { $, age, clock, el, fill, number, plural, setText, viewLink } from "./dom.js";

export const VERDICTS = {
  agreed: "wanted, and alive",
  waiting: "wanted, and not yet reported",
  missing: "wanted, and not there",
  unwanted: "alive, though its record or a rule says that it should not be",
  unknown: "alive with no record",
  duplicate: "wanted once, and reported alive on several nodes",
  stranded: "on a node that is down, and not run elsewhere until that node is fenced",
  exempt: "alive, and left alone because its record cannot be trusted",
};
const ALWAYS_SHOWN = ["agreed", "missing", "unwanted", "unknown"];

export function glance({ status, trend }) {
  const { tasks, nodes, commands, workers, sync, rules, witnesses } = status;
  $("#glance").dataset.healthy = status.healthy;
  setText($("#headline"), status.headline);
  setText($("#totals"), `${number(tasks.wanted)} wanted, ${number(tasks.found)} found, in ${plural(status.jobs, "job")}`);
  fill($("#drift"), [tasks], bar, () => "");
  const shown = Object.keys(VERDICTS).filter((name) => tasks[name] || ALWAYS_SHOWN.includes(name));
  fill($("#legend"), shown.map((name) => [name, tasks[name]]), legend, ([name]) => name);
  fill($("#trend"), [trend], chart, () => "");

  const lag = status.partitions.reduce((sum, each) => sum + each.lag, 0);
  const figures = [
    ["Nodes", `${number(nodes.up)} up`, counts(nodes, "up"), nodes.down + nodes.unknown > 0],
    ["Witnesses", `${number(witnesses.watching ?? 0)} watching`, counts(witnesses, "watching"), witnesses.silent || witnesses.blind],
    ["Commands", `${number(commands.open)} open`, counts(commands, "open"), commands.stuck > 0],
    ["Last sync", sync.age === null ? "none yet" : `${age(sync.age)} ago`, sync.required ? "" : "ticks serve as syncs", sync.age === null || sync.age > 60],
    ["Workers", workers === null ? "unknown" : number(workers.length), `lag ${number(lag)}`, workers?.length === 0],
    ["Rules", `version ${rules.version}`, rules.why ? `switch ${rules.state.replace("_", " ")}: ${rules.why}` : "", false],
    ["Stale records", number(Object.values(status.stale).reduce((sum, count) => sum + count, 0)), counts(status.stale), false],
  ];
  fill($("#figures"), figures, ([name, value, detail, alarming]) =>
    el(alarming ? "div.wrong" : "div", el("dt", name), el("dd", value), el("dd.faint", detail)), ([name]) => name);
}

function counts(found, except) {
  return Object.entries(found).filter(([name, count]) => count && name !== except).map(([name, count]) => `${number(count)} ${name}`).join(", ");
}

function legend([name, count]) {
  const words = [el("b", number(count)), ` ${name}`];
  const item = el(`li.${name}${count ? "" : ".faint"}`, el("i"), count ? viewLink({ q: name }, words) : words);
  return Object.assign(item, { title: VERDICTS[name] });
}

export function bar(drift) {
  return el("div.bar", Object.keys(VERDICTS).filter((name) => drift[name]).map((name) => part(name, drift[name], `${number(drift[name])} ${name}`)));
}

function part(name, size, title = "") {
  const element = Object.assign(el(`i.${name}`), title && { title });
  element.style.flexGrow = size;
  return element;
}

// Each column is the worst moment of its interval. One that nobody watched is null, which is not the same as calm.
function chart({ start, seconds, columns }) {
  const totals = columns.map((each) => Object.values(each ?? {}).reduce((sum, count) => sum + count, 0));
  const most = Math.max(...totals);
  const plot = el("div.plot", columns.map((each, place) => {
    const column = el(each ? "span" : "span.unwatched", part("headroom", (most || 1) - totals[place]),
      Object.entries(each ?? {}).map(([name, count]) => part(name, count)));
    return Object.assign(column, { title: `${clock(start + 1000 * seconds * place)}: ${each ? counts(each) || "no drift" : "not watched"}` });
  }));
  const words = `Drift in the last ${age(seconds * columns.length)}`;
  const peak = most ? `at most ${plural(most, "task")}` : "none seen";
  Object.assign(plot, { role: "img", ariaLabel: `${words}: ${peak}` });
  return el("div", el("p.ends", el("span", words), el("span", peak)), plot, el("p.ends", el("time", clock(start)), el("span", "now")));
}
