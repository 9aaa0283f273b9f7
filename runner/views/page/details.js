// Failures, and where each row came from.

const UNRANKED = ROWS.filter((row) => row.status !== "ok");

const workText = (row) => `${row.hardware}: ${row.work}${known(row.batch_size) ? `, batch ${row.batch_size}` : ""}`;
const JOB_COLUMNS = [
  { title: "Model", kind: "name long", cell: (row) => row.model },
  { title: "Settings", kind: "name long", cell: (row) => [variant(row), element("div", { class: "dim" }, workText(row))] },
];

function commandOf(row) {
  if (!row.command) return row.source ? `Imported from ${row.source}` : null;
  return element("div", { class: "command" }, element("code", {}, row.command), copyButton(row.command));
}

function failuresView() {
  const log = (row) => row.log && element("details", {}, element("summary", {}, "The end of its log"), element("pre", {}, row.log));
  const columns = [
    ...JOB_COLUMNS,
    { title: "Status", cell: (row) => element("span", { class: row.status === "unsupported" ? "dim" : "bad" }, statusText(row.status)) },
    { title: "Stage", cell: (row) => row.stage },
    { title: "Reason, and the command that repeats it", kind: "widest", cell: (row) => [element("p", {}, row.error), commandOf(row), log(row) || null] },
  ];
  const counts = [...grouped(UNRANKED, (row) => row.status)].map(([status, rows]) => `${statusText(status)} (${rows.length})`);
  // What cannot work matters less than what went wrong.
  const order = [...UNRANKED].sort((a, b) => (a.status === "unsupported") - (b.status === "unsupported"));
  return [element("p", {}, `Of ${counted(ROWS.length, "job")}: ${counts.join(", ")}.`), table("failures", columns, order)];
}

function sectionsView() {
  return DATA.sections.flatMap(({ title, headings, lines, text_columns: texts, notes }) => {
    const columns = headings.map((title, index) => ({ title, kind: texts.includes(index) ? "name long" : "figure", cell: (line) => line[index] }));
    return [element("h2", {}, title), lines.length > 0 && table(title, columns, lines), ...notes.map((text) => element("p", {}, text))];
  });
}

/** Each library, with every version of it that these rows ran. */
function versionsText(rows) {
  const pairs = distinct(rows, "versions").flatMap((number) => Object.entries(DATA.versions[number]));
  return [...grouped(pairs, ([name]) => name)].map(([name, versions]) => `${name} ${distinct(versions, 1).join(" or ")}`).join(", ");
}

function informationView() {
  const places = [...grouped(ROWS.filter((row) => known(row.machine) || row.status === "ok"), (row) => row.machine)];
  const machine = ([number]) => DATA.machines[number] ?? { name: "Not stated" };
  const numberOf = (number) => (known(number) ? String(number + 1) : "");
  const machines = [
    { title: "#", kind: "rank", cell: ([number]) => numberOf(number) },
    { title: "Machine", kind: "name long", cell: (place) => [machine(place).name, element("div", { class: "dim" }, machine(place).system)] },
    { title: "Versions", kind: "widest", cell: ([, rows]) => versionsText(rows) },
    { title: "Rows", kind: "figure", cell: ([, rows]) => rows.length.toLocaleString("en") },
  ];
  const origin = (row) => [commandOf(row), ...row.warnings.map((warning) => element("div", { class: "dim" }, DATA.warnings[warning]))];
  const columns = [
    ...JOB_COLUMNS,
    { title: "Machine", kind: "figure", cell: (row) => numberOf(row.machine) },
    { title: "Timed calls", kind: "figure", cell: (row) => row.samples?.toLocaleString("en") },
    { title: "Command, and warnings", kind: "widest", cell: origin },
  ];
  const jobs = element("div");
  const searching = searchIn(ROWS, () => columns);
  const show = () => redraw(jobs, table("jobs", columns, ROWS.filter(searching(state.get("find")))));
  show();
  return [
    element("h2", {}, "Machines and versions"),
    element("div", { id: "machines" }, table("machines", machines, places)),
    element("h2", {}, "Each row"),
    element("div", { class: "controls" }, field("find", "Search", { type: "search" }, show)),
    jobs,
  ];
}
