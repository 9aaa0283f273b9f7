// The data, the state in the URL, and the parts that every view is built from. Text only ever enters as text nodes.

const DATA = JSON.parse(document.getElementById("data").textContent);
const ROWS = DATA.rows.map((values) => {
  const row = Object.fromEntries(DATA.fields.map((name, index) => [name, values[index]]));
  const { scenario, rest, family } = DATA.workloads[row.workload];
  row.model ??= "unnamed";
  row.backend ??= "unnamed";
  row.family = family;
  row.work = [scenario, row.batch_size && `batch ${row.batch_size}`, rest].filter(Boolean).join(", ");
  row.words = [row.model, row.backend, row.dtype, row.quantization, row.settings, row.run].join(" ").toLowerCase();
  return row;
});
const PAGE = 100;

const state = {
  values: new URLSearchParams(location.hash.slice(1)),
  get(name) {
    return this.values.get(name) ?? "";
  },
  /** The stored choice if it is still on offer, or else the first. */
  among(name, choices) {
    return choices.includes(this.get(name)) ? this.get(name) : choices[0];
  },
  set(name, ...values) {
    this.values.delete(name);
    for (const value of values) if (value !== "") this.values.append(name, value);
    try {
      history.replaceState(null, "", `#${this.values}`);
    } catch {
      // A sandboxed frame has no address of its own.
    }
  },
};

function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== null && value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

const distinct = (rows, field) => [...new Set(rows.map((row) => row[field]))].filter((value) => value !== null);
const known = (value) => value !== null && value !== undefined;
const note = (text) => element("p", { class: "dim" }, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function grouped(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (groups.has(key)) groups.get(key).push(row);
    else groups.set(key, [row]);
  }
  return groups;
}

const FORMATS = [0, 1, 2, 3, 4, 5].map(
  (digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }),
);

/** Three significant digits, which is all that a timing has. */
function figure(value) {
  if (!known(value)) return "";
  const digits = value ? 2 - Math.floor(Math.log10(Math.abs(value))) : 0;
  return digits > 5 ? value.toExponential(1) : FORMATS[Math.max(digits, 0)].format(value);
}

function tabs(name, label, choices, changed, titleOf = String) {
  const chosen = state.among(name, choices);
  const tab = (choice) =>
    element("button", { role: "tab", "aria-selected": String(choice === chosen), onclick: () => pick(choice) }, titleOf(choice));
  const list = element("div", { role: "tablist", "aria-label": label }, choices.map(tab));
  function pick(choice) {
    state.set(name, choice);
    choices.forEach((other, index) => list.children[index].setAttribute("aria-selected", other === choice));
    changed();
  }
  return list;
}

function labelled(label, control) {
  control.setAttribute("aria-label", label);
  return element("label", {}, element("span", { class: "dim" }, label), control);
}

function field(name, label, properties, changed) {
  const oninput = (event) => (state.set(name, event.target.value), changed());
  return labelled(label, element("input", { ...properties, value: state.get(name), oninput }));
}

function select(name, label, choices, changed, titleOf = String) {
  const chosen = state.among(name, choices);
  const options = choices.map((value) => element("option", { value, selected: value === chosen && "" }, titleOf(value)));
  const onchange = (event) => (state.set(name, event.target.value), changed());
  return labelled(label, element("select", { onchange }, options));
}

/** The URL holds those that are switched off, so that a link also shows what is added later. */
function switches(name, label, choices, changed) {
  const box = (value) => {
    const onchange = (event) => {
      const others = state.values.getAll(name).filter((other) => other !== value);
      state.set(name, ...others, event.target.checked ? "" : value);
      changed();
    };
    const checked = !state.values.getAll(name).includes(value) && "";
    return element("label", {}, element("input", { type: "checkbox", checked, onchange }), ` ${value}`);
  };
  return element("fieldset", {}, element("legend", { class: "dim" }, label), choices.map(box));
}

/** Adds `size` items to `holder` at a time, so that thousands of rows do not stall the page. */
function inPages(holder, items, size, build, noun) {
  let shown = 0;
  const more = element("button", { class: "plain more", onclick: add });
  function add() {
    holder.append(...items.slice(shown, shown + size).map((item, index) => build(item, shown + index)));
    shown += size;
    more.hidden = shown >= items.length;
    more.textContent = `Show more: ${counted(Math.max(items.length - shown, 0), noun)} left`;
  }
  add();
  return more;
}

/** A column has a `title`, a `cell(row, index)`, and perhaps a `kind`, a `head()` and a `decorate(cell, row)`. */
function table(columns, rows, size = PAGE) {
  const cell = (column, row, index) => {
    const node = element("td", { class: column.kind ?? "short" }, column.cell(row, index));
    column.decorate?.(node, row);
    return node;
  };
  const heads = columns.map((column) => column.head?.() ?? element("th", { class: column.kind }, column.title));
  const body = element("tbody");
  const line = (row, index) => element("tr", {}, columns.map((column) => cell(column, row, index)));
  const more = inPages(body, rows, size, line, "row");
  const whole = element("table", {}, element("thead", {}, element("tr", {}, heads)), body);
  return element("div", {}, element("div", { class: "scroll" }, whole), more);
}

function copyButton(text, label = "Copy") {
  async function onclick(event) {
    const button = event.target;
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      // Pages that are served without TLS have no clipboard object.
      const area = button.parentNode.appendChild(element("textarea", {}, text));
      area.select();
      document.execCommand("copy");
      area.remove();
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1500);
  }
  return element("button", { class: "plain", onclick }, label);
}

const variant = (row) => [row.backend, row.dtype, row.quantization, row.settings, row.run].filter(Boolean).join(" ");
