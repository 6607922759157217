// Builds elements and formats values. A string only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child !== null && child !== false));
  return made;
}

export const muted = (text) => element("span", { className: "muted" }, text);
export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);
export const code = (text) => element("code", {}, visible(text));

export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return muted(whenEmpty);
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, row("th", headings), rows.map((cells) => row("td", cells)));
}

/** Like replaceChildren, but what is unchanged keeps its focus and its selection. */
export function show(parent, ...children) {
  const [present, wanted] = [[...parent.childNodes], children.filter(Boolean)];
  if (present.length !== wanted.length) return parent.replaceChildren(...wanted);
  present.forEach((old, index) => {
    const next = wanted[index];
    if (old.isEqualNode(next)) return;
    const sameShell = !next.onclick && old.cloneNode().isEqualNode(next.cloneNode());
    if (sameShell) show(old, ...next.childNodes);
    else old.replaceWith(next);
  });
}

/** Spells out the characters that could hide or reorder the text around them. */
export function visible(text) {
  const spell = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell);
}

export const number = (value) => Math.round(value).toLocaleString("en");
export const count = (value, one, many = `${one}s`) =>
  `${number(value)} ${value === 1 ? one : many}`;

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 1000 && unit < units.length - 1; unit++) value /= step;
  return `${value.toFixed(unit > 0 && value < 100 ? 1 : 0)} ${units[unit]}`;
}

export const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const microseconds = (value) => scaled(value, 1000, ["µs", "ms", "s"]);

/** Small ages are not worth a word. */
export const age = (ms) => (ms < 5000 ? "" : `${number(ms / 1000)} s ago`);
