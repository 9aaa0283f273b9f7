// Failures, and where each row came from.

const UNRANKED = ROWS.filter((row) => row.status !== "ok");

function machineText({ cpu, cpus, gpus, memory_bytes: bytes }) {
  return [gpus, cpu, cpus && counted(cpus, "CPU"), bytes && `${Math.round(bytes / 2 ** 30)} GiB`].filter(Boolean).join(", ");
}

const JOB_COLUMNS = [
  { title: "Model", kind: "long", cell: (row) => row.model },
  { title: "Settings", kind: "long", cell: (row) => [variant(row), element("div", { class: "dim" }, `${row.hardware}: ${row.work}`)] },
];

function failuresView() {
  const columns = [
    ...JOB_COLUMNS,
    { title: "Status", cell: (row) => element("span", { class: row.status === "unsupported" ? "dim" : "bad" }, row.status) },
    { title: "Stage", cell: (row) => row.stage },
    { title: "Reason", kind: "widest", cell: (row) => row.error },
  ];
  const counts = [...grouped(UNRANKED, (row) => row.status)].map(([status, rows]) => `${rows.length} ${status}`);
  // What cannot work matters less than what went wrong.
  const order = [...UNRANKED].sort((a, b) => (a.status === "unsupported") - (b.status === "unsupported"));
  return [element("p", {}, `Of ${counted(ROWS.length, "job")}: ${counts.join(", ")}.`), table(columns, order)];
}

function sectionsView() {
  return DATA.sections.flatMap(({ title, headings, lines, text_columns: texts, notes }) => {
    const columns = headings.map((title, index) => ({ title, kind: texts.includes(index) ? "long" : "figure", cell: (line) => line[index] }));
    return [element("h2", {}, title), lines.length ? table(columns, lines) : "", ...notes.map((text) => element("p", {}, text))];
  });
}

function informationView() {
  const places = [...grouped(ROWS, (row) => row.place)].map(([place, rows]) => ({ place, rows, ...DATA.places[place] }));
  const versions = ({ versions }) => Object.entries(versions).map((pair) => pair.join(" ")).join(", ");
  const machines = [
    { title: "#", kind: "figure", cell: ({ place }) => String(place + 1) },
    { title: "Machine", kind: "long", cell: ({ machine }) => [machineText(machine) || "Not stated", element("div", { class: "dim" }, machine.system)] },
    { title: "Versions", kind: "long", cell: versions },
    { title: "Rows", kind: "figure", cell: ({ rows }) => rows.length.toLocaleString("en") },
  ];
  const origin = (row) => [
    row.command ? element("code", {}, row.command) : row.source ? `Imported from ${row.source}` : "",
    ...row.warnings.map((warning) => element("div", { class: "dim" }, DATA.warnings[warning])),
  ];
  const columns = [
    ...JOB_COLUMNS,
    { title: "Machine", kind: "figure", cell: (row) => String(row.place + 1) },
    { title: "Timed calls", kind: "figure", cell: (row) => row.samples?.toLocaleString("en") },
    { title: "Command, and warnings", kind: "widest", cell: origin },
    { title: "", cell: (row) => row.command && copyButton(row.command) },
  ];
  const jobs = element("div");
  const show = () => {
    const words = state.get("find").toLowerCase().split(/\s+/);
    jobs.replaceChildren(table(columns, ROWS.filter((row) => words.every((word) => row.words.includes(word)))));
  };
  show();
  return [
    element("h2", {}, "Machines and versions"),
    table(machines, places),
    element("h2", {}, "Each row"),
    element("div", { class: "controls" }, field("find", "Search", { type: "search" }, show)),
    jobs,
  ];
}
