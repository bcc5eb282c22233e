// Builds elements. Every string becomes a text node, so nothing that a user wrote is ever parsed.

export const $ = (selector) => document.querySelector(selector);
export const number = (value) => value.toLocaleString("en-US");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Invisible characters could make one name pass for another.
export function printable(text) {
  return String(text).replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);
}

// `kind` is a tag with optional classes, as in "span.tag.kill".
export function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(Boolean).flatMap((child) => (child instanceof Node ? child : breakable(child))));
  return element;
}

// A long name may wrap after one of its separators, so that it need not in the middle of a word.
function breakable(text) {
  const parts = /\S{16}/.test(text) ? printable(text).split(/(?<=[/_.])(?=\p{L})/u) : [printable(text)];
  return parts.flatMap((part, place) => (place ? [document.createElement("wbr"), part] : [part]));
}

export function setText(element, text) {
  if (element.textContent !== printable(text)) element.textContent = printable(text);
}

const given = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null && value !== ""));

// What the page shows is in its address, so that Back works and a link can be shared.
export const here = () => Object.fromEntries(new URLSearchParams(location.search));
export const addressOf = (view) => `?${given(view)}`;
export const viewLink = (view, ...children) => Object.assign(el("a", children), { href: addressOf(view) });

// A link that opens an explanation. `at` is the time that the question is about.
export const explainLink = (question, ...children) => Object.assign(el("a", children), { href: `#${given(question)}` });

// A row stays the same element for as long as it is listed, and so keeps the focus and any selected text.
export function fill(container, items, build, identify) {
  const focused = container.contains(document.activeElement) && document.activeElement;
  const old = Map.groupBy(container.children, (row) => row.rowKey);
  const rows = items.map((item) => {
    const [rowKey, shown] = [identify(item), item].map((each) => JSON.stringify(each));
    const row = old.get(rowKey)?.shift();
    // Its links lead on from the present address.
    const drawn = shown + location.search;
    if (row && row.drawn !== drawn) patch(row, build(item));
    return Object.assign(row ?? build(item), { rowKey, drawn });
  });
  for (const row of [...old.values()].flat()) row.remove();
  rows.forEach((row, place) => container.children[place] === row || container.insertBefore(row, container.children[place] ?? null));
  if (focused && focused !== document.activeElement) {
    const next = focused.isConnected ? focused : Object.assign(container.closest("section, main"), { tabIndex: -1 });
    next.focus({ preventScroll: true });
  }
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || !(old instanceof Element)) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    // The page's security policy forbids setting a style as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, place) => (olds[place] ? patch(olds[place], child) : old.append(child)));
  for (const child of olds.slice(freshes.length)) child.remove();
}

export function age(seconds) {
  if (seconds === null) return "never";
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

// In UTC, as in every other output of trueup. Today's date is left out.
export function clock(time) {
  const [day, rest] = new Date(time).toISOString().split("T");
  return `${day === new Date().toISOString().slice(0, 10) ? "" : `${day} `}${rest.slice(0, 8)}Z`;
}
