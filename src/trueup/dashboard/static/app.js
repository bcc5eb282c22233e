// Asks for the state each second, and says when what is shown is old.

import { $, addressOf, age, here, setText } from "./dom.js";
import { draw } from "./panels.js";
import { followFragment } from "./story.js";

const POLL_MS = 1000;
const TYPING_MS = 150;
const ANSWER_MS = 8000;

const search = $("#search");
let timer, answeredAt, arriving, asked = 0;

function refreshIn(wait) {
  // An answer that is still on its way may be for another address.
  asked++;
  clearTimeout(timer);
  timer = setTimeout(refresh, wait);
}

async function refresh() {
  const turn = asked;
  const query = new URLSearchParams({ ...here(), ...($("#probes").checked && { probes: "" }) });
  const state = await fetch(`api/state?${query}`, { signal: AbortSignal.timeout(ANSWER_MS) })
    .then((response) => response.json())
    .catch(() => null);
  if (turn !== asked) return;
  refreshIn(POLL_MS);
  if (state === null) {
    const last = answeredAt ? ` What you see is at least ${age((Date.now() - answeredAt) / 1000)} old.` : "";
    return tell("old", `The dashboard's server does not answer.${last}`);
  }
  setText($("#prefix"), state.prefix === "trueup" ? "" : state.prefix);
  if (state.status) {
    answeredAt = Date.now();
    $("main").hidden = false;
    draw(state);
    tellMode(state.status.mode);
    arriving?.();
    arriving = null;
  }
  tell(...freshness(state));
}

function freshness({ status, loading, trouble }) {
  const reading = loading !== null && `Reading the workers' state: ${Math.floor(100 * loading)}%.`;
  const cause = trouble ? `The dashboard is waiting: ${trouble}.` : reading;
  if (!status) return [$("main").hidden ? "loading" : "old", cause || "Connecting to Kafka."];
  if (!cause && !status.old.length) return ["live", ""];
  const ages = status.partitions.map((each) => each.age);
  const old = ages.includes(null) ? "This data is incomplete." : `This data is ${age(Math.max(...ages))} old.`;
  const some = status.old.length > 8 ? `${status.old.length} partitions` : status.old.join(", ");
  const workers = status.workers?.length === 0 ? "No worker is running." : `Nothing recent has been read of ${some}.`;
  return ["old", `${old} ${cause || workers}`];
}

function tellMode({ enforcing, words }) {
  setText($("#mode"), words);
  $("#mode").className = `tag ${enforcing ? "action" : "held"}`;
}

function tell(word, notice) {
  document.body.dataset.freshness = word;
  document.title = word === "old" ? "(old) trueup" : "trueup";
  setText($("#freshness"), word === "old" ? "old data" : word);
  setText($("#notice"), notice);
  $("#notice").hidden = !notice;
}

// One search is one step back, however many keys it took.
function onSearch() {
  const { q, hold, scope } = here();
  history[q ? "replaceState" : "pushState"](null, "", addressOf({ q: search.value, hold, scope }));
  refreshIn(TYPING_MS);
}

function onAddress() {
  search.value = here().q ?? "";
  refreshIn(0);
}

function onClick(event) {
  const link = event.target.closest("a");
  if (!link || link.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [before, section] = [here(), link.closest("section")];
  history.pushState(null, "", link.href);
  const changed = (name) => here()[name] && here()[name] !== before[name];
  const opened = changed("node") ? $("#node") : (changed("hold") || changed("scope")) && $("#withheld");
  arriving = () => {
    if (link.matches(".turn")) for (const each of section.querySelectorAll(".scroll, .rows")) each.scrollTop = 0;
    if (!opened) return;
    opened.focus({ preventScroll: true });
    opened.scrollIntoView({ block: opened.id === "node" ? "start" : "nearest" });
  };
  onAddress();
}

search.oninput = onSearch;
$("#probes").onchange = () => refreshIn(0);
addEventListener("click", onClick);
addEventListener("popstate", onAddress);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || document.activeElement === search) return;
  event.preventDefault();
  search.focus();
});
// A hidden tab's timers are slowed down.
document.addEventListener("visibilitychange", () => refreshIn(0));
followFragment();
onAddress();
