// Tables that show a page of rows at a time, and turn into cards where they do not fit.

const PAGE = 100;
const MOST_PRINTED = 1000;
// How many items each list shows, by its name. Sorting and filtering build a list anew, and must not shorten it.
const SHOWN = new Map();
let printing = false;

/** Adds `size` items to `holder` at a time, so that thousands of rows do not stall the page. Returns the button. */
function inPages(name, holder, items, size, build, noun) {
  const more = element("button", { class: "plain more", "data-key": `more ${name}`, onclick });
  function showUpTo(count) {
    const start = holder.children.length;
    holder.append(...items.slice(start, count).map((item, index) => build(item, start + index)));
    more.hidden = count >= items.length;
    more.textContent = `Show more: ${counted(Math.max(items.length - count, 0), noun)} left`;
    return holder.children[start];
  }
  function onclick() {
    SHOWN.set(name, holder.children.length + size);
    // The reader goes on at the first new item. The button may be gone.
    const first = showUpTo(SHOWN.get(name));
    fitTables();
    first.tabIndex = -1;
    first.focus();
  }
  showUpTo(printing ? MOST_PRINTED : Math.max(size, SHOWN.get(name) ?? 0));
  return more;
}

/** A column has a `title` and a `cell(row, index)`. It may have a `key`, a `kind`, a `head()` and a `decorate(cell, row)`. */
function table(name, columns, rows, size = PAGE, classOf = () => null) {
  const cell = (column, row, index) => {
    const properties = { class: column.kind ?? "short", "data-label": column.title, "data-column": column.key };
    const node = element("td", properties, column.cell(row, index));
    column.decorate?.(node, row);
    return node;
  };
  const heads = columns.map((column) => column.head?.() ?? element("th", { class: column.kind, scope: "col" }, column.title));
  const body = element("tbody");
  const line = (row, index) => element("tr", { class: classOf(row) }, columns.map((column) => cell(column, row, index)));
  const more = inPages(name, body, rows, size, line, "row");
  const whole = element("table", {}, element("thead", {}, element("tr", {}, heads)), body);
  return element("div", {}, element("div", { class: "fitted" }, whole), more);
}

/** No figure may be out of sight. All are measured before any is changed, so that the page is laid out only twice. */
function fitTables() {
  const holders = [...document.querySelectorAll(".fitted")];
  const keep = narrow() && !printing;
  for (const holder of holders) holder.classList.toggle("cards", keep);
  if (printing || keep) return;
  const tooWide = holders.filter((holder) => holder.firstChild.offsetWidth > holder.clientWidth + 1);
  for (const holder of tooWide) holder.classList.add("cards");
}

/** Empty cells come last, in either direction. */
function sorted(rows, valueOf, falling) {
  const compare = (a, b) => (typeof a === "number" ? a - b : byWords(a, b));
  const has = (row) => known(valueOf(row)) && valueOf(row) !== "";
  const present = rows.filter(has).sort((a, b) => (falling ? -1 : 1) * compare(valueOf(a), valueOf(b)));
  return [...present, ...rows.filter((row) => !has(row))];
}

/** The rows that have a rank, by their place, and then the others by their speed. Both come with the data. */
const bestFirst = (rows) => sorted(sorted(rows, (row) => row.order, false), (row) => row.place, false);
