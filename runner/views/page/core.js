// The data, the state in the URL, and the parts that every view is built from. Text only ever enters as text nodes.

const DATA = JSON.parse(document.getElementById("data").textContent);
const ROWS = DATA.rows.map((values) => {
  const row = {};
  DATA.fields.forEach((name, index) => (row[name] = values[index]));
  row.model ??= "unnamed";
  row.backend ??= "unnamed";
  row.family = DATA.workloads[row.workload].family;
  row.work = DATA.workloads[row.workload].title;
  return row;
});

const state = {
  values: new URLSearchParams(location.hash.slice(1)),
  // The field that was typed in last. All that is typed there is one step for the Back button.
  typedIn: null,
  get(name) {
    return this.values.get(name) ?? "";
  },
  /** The stored choice if it is still on offer, or else the `usual` one, or else the first. */
  among(name, choices, usual) {
    return [this.get(name), usual].find((choice) => choices.includes(choice)) ?? choices[0];
  },
  /** `changes` has a value, or a list of them, by name. */
  set(changes, typedIn = null) {
    const before = String(this.values);
    for (const [name, values] of Object.entries(changes)) {
      this.values.delete(name);
      for (const value of [values].flat()) if (value !== "") this.values.append(name, value);
    }
    if (String(this.values) === before) return;
    try {
      history[typedIn && typedIn === this.typedIn ? "replaceState" : "pushState"](null, "", `#${this.values}`);
    } catch {
      // A sandboxed frame has no address of its own.
    }
    this.typedIn = typedIn;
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

/** Fills `holder` anew. The control that had the focus gets it back, by its `data-key`. */
function redraw(holder, ...children) {
  const [key, top] = [holder.contains(document.activeElement) && document.activeElement.dataset.key, scrollY];
  for (const plot of holder.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  holder.replaceChildren(...children.flat().filter(Boolean));
  if (!holder.isConnected) return;
  fitTables();
  if (key) holder.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  scrollTo(scrollX, top);
}

const known = (value) => value !== null && value !== undefined;
const distinct = (rows, field) => [...new Set(rows.map((row) => row[field]))].filter(known);
const note = (text) => element("p", { class: "dim" }, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const byWords = new Intl.Collator("en", { numeric: true }).compare;
const narrow = () => innerWidth < 600;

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

/** Never rounded up to 100. */
const percent = (share) => `${Math.floor(share * 1000 + 1e-6) / 10}%`;

/** The arrow keys move between the tabs, as in any tab list. */
function tabs(name, label, choices, changed, titleOf = String, chosen = state.among(name, choices)) {
  const tab = (choice, index) => {
    const selected = String(choice === chosen);
    const onkeydown = ({ key }) => {
      const next = list.children[index + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? NaN)];
      next?.focus();
      next?.click();
    };
    const properties = { role: "tab", "aria-selected": selected, "data-key": `${name}=${choice}`, onkeydown };
    return element("button", { ...properties, onclick: () => pick(choice) }, titleOf(choice));
  };
  const list = element("div", { role: "tablist", "aria-label": label }, choices.map(tab));
  function pick(choice) {
    state.set({ [name]: choice });
    choices.forEach((other, index) => list.children[index].setAttribute("aria-selected", other === choice));
    changed();
  }
  return list;
}

function labelled(label, control) {
  control.setAttribute("aria-label", label);
  control.dataset.key = label;
  return element("label", {}, element("span", { class: "dim" }, label), control);
}

function field(name, label, properties, changed) {
  const oninput = (event) => (state.set({ [name]: event.target.value }, name), changed());
  return labelled(label, element("input", { ...properties, value: state.get(name), oninput }));
}

function select(name, label, choices, changed, titleOf = String, chosen = state.among(name, choices)) {
  const options = choices.map((value) => element("option", { value, selected: value === chosen && "" }, titleOf(value)));
  const onchange = (event) => (state.set({ [name]: event.target.value }), changed());
  return labelled(label, element("select", { onchange }, options));
}

/** The URL holds those that are switched off, so that a link also shows what is added later. */
function switches(name, label, choices, changed) {
  const box = (value) => {
    const onchange = (event) => {
      const others = state.values.getAll(name).filter((other) => other !== value);
      state.set({ [name]: [...others, event.target.checked ? "" : value] });
      changed();
    };
    const checked = !state.values.getAll(name).includes(value) && "";
    return element("label", {}, element("input", { type: "checkbox", checked, onchange, "data-key": `${name}=${value}` }), ` ${value}`);
  };
  return element("fieldset", {}, element("legend", { class: "dim" }, label), choices.map(box));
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
      button.focus();
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1500);
  }
  return element("button", { class: "plain", onclick }, label);
}

const STATUSES = { oom: "out of memory", mismatch: "wrong answers", timeout: "timed out" };
const statusText = (status) => STATUSES[status] ?? status;
/** Whether an answer on top of the page names this row. */
const isWinner = (row) => row.outcome === "chosen" || row.outcome === "fastest";
const variant = (row) => [row.backend, row.precision, row.settings, row.run].filter(Boolean).join(" ");
