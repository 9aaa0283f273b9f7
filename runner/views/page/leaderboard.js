// A tab for each hardware, and in it a table for each workload: unlike work is never ranked together.

// A disturbed or outdated row is listed beneath the others, without a rank.
const LISTED = ROWS.filter((row) => (row.ranked || (row.status === "ok" && row.disturbed)) && known(row.throughput ?? row.latency));
const TABLES_AT_ONCE = 12;

function modelCell(row) {
  const address = `https://huggingface.co/${row.model.split("/").map(encodeURIComponent).join("/")}`;
  const name = row.hub ? element("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, row.model) : row.model;
  const doubts = row.doubts.map((warning) => DATA.warnings[warning]).join(" ");
  return [
    name,
    row.random && element("span", { class: "dim", title: "Random weights" }, "\u00a0*"),
    doubts ? element("span", { class: "bad", title: doubts }, "\u00a0†") : null,
  ];
}

function speedupCell(row) {
  if (!known(row.speedup)) return "";
  if (row.disturbed) return "";
  if (!known(row.speedup_low) || !known(row.speedup_high)) return element("span", { class: "dim" }, "baseline");
  const verdict = { faster: "good", slower: "bad" }[row.direction];
  const interval = ` ${row.speedup_low.toFixed(2)}–${row.speedup_high.toFixed(2)}`;
  return [
    element("span", { class: verdict, title: `over ${row.baseline}` }, `${row.speedup.toFixed(2)}×`),
    element("span", { class: "dim" }, interval),
  ];
}

function boardColumns(rows) {
  const fastest = rows.reduce((most, row) => Math.max(most, (known(row.rank) && row.throughput) || 0), 0);
  const number = (key, title, more = {}) => ({ key, title, kind: "figure", cell: (row) => figure(row[key]), ...more });
  const words = (key, title, more = {}) => ({ key, title, cell: (row) => row[key], ...more });
  const means = rows.filter((row) => row.is_mean).length;
  const latency = means === rows.length ? "Mean latency" : means ? "Latency" : "Median latency";
  const decorate = (cell, row) => {
    if (!known(row.rank)) return;
    cell.classList.add("share");
    cell.style.setProperty("--share", `${(100 * (row.throughput ?? 0)) / fastest}%`);
  };
  return [
    words("model", "Model", { kind: "long", cell: modelCell }),
    words("backend", "Backend"),
    words("dtype", "Dtype"),
    words("quantization", "Quantisation"),
    words("settings", "Settings", { kind: "long" }),
    words("run", "Run", { kind: "long" }),
    number("score", "Score", { falling: true }),
    number("throughput", `${rows[0].load?.capacity ? "Capacity" : "Throughput"} (${rows[0].unit})`, { falling: true, decorate, cell: (row) => row.load?.capacity || figure(row.throughput) }),
    number("latency", `${latency} (ms)`),
    number("latency_p95_ms", "p95 (ms)", { cell: (row) => (row.rough ? "~" : "") + figure(row.latency_p95_ms) }),
    number("ttft_p50_ms", "First token (ms)"),
    number("cost_per_million", "Cost per million"),
    number("memory", "Memory (MiB)"),
    number("speedup", "Speed-up (95%)", { falling: true, cell: speedupCell }),
    words("answers", "Answers"),
    words("unranked", "Not ranked"),
  ].filter((column) => rows.some((row) => known(row[column.key]) && row[column.key] !== ""));
}

/** Empty cells come last, in either direction. */
function sorted(rows, key, falling) {
  const order = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "number" ? a - b : order.compare(a, b));
  const present = rows.filter((row) => known(row[key])).sort((a, b) => (falling ? -1 : 1) * compare(a[key], b[key]));
  return [...present, ...rows.filter((row) => !known(row[key]))];
}

/** The order and the ranks come with the data. */
const bestFirst = (rows) => sorted(rows, "order", false);

function boardTable(work, rows, size, changed) {
  const best = bestFirst(rows);
  const [key, falling] = [state.get("sort"), state.get("order") === "desc"];
  const columns = boardColumns(rows);
  for (const column of columns) {
    const onclick = () => {
      state.set("order", (column.key === key ? !falling : column.falling) ? "desc" : "asc");
      state.set("sort", column.key);
      changed();
    };
    const direction = column.key === key && (falling ? "descending" : "ascending");
    column.head = () =>
      element("th", { class: column.kind, "aria-sort": direction }, element("button", { onclick }, column.title));
  }
  const rank = { title: "#", kind: "figure", cell: (row) => String(row.rank ?? "–") };
  const shown = columns.some((column) => column.key === key) ? sorted(best, key, falling) : best;
  return element("section", { class: "board" }, element("h2", {}, work), table([rank, ...columns], shown, size));
}

function filtered(rows) {
  const words = state.get("q").toLowerCase().split(/\s+/).filter(Boolean);
  const [backends, dtypes] = [state.values.getAll("no-backend"), state.values.getAll("no-dtype")];
  const [least, work] = [parseFloat(state.get("score")), state.among("work", ["", ...distinct(rows, "work")])];
  return rows.filter(
    (row) =>
      (!work || row.work === work) &&
      !backends.includes(row.backend) &&
      !dtypes.includes(row.dtype) &&
      (Number.isNaN(least) || (known(row.score) && row.score >= least)) &&
      words.every((word) => row.words.includes(word)),
  );
}

function downloadCsv(rows) {
  const names = { hardware: "hardware", work: "workload", model: "model", backend: "backend", dtype: "dtype" };
  Object.assign(names, { quantization: "quantization", settings: "settings", run: "run", score: "score" });
  Object.assign(names, { throughput: "throughput", unit: "throughput_unit", latency: "latency_ms", memory: "memory_mib" });
  for (const key of ["latency_p95_ms", "ttft_p50_ms", "speedup", "speedup_low", "speedup_high", "answers"]) names[key] = key;
  Object.assign(names, { rank: "rank", unranked: "not_ranked" });
  // A spreadsheet would run text that starts like a formula.
  const cell = (value) =>
    typeof value === "string" ? `"${value.replace(/^(?= *[=+\-@\t\r])/, "'").replaceAll('"', '""')}"` : (value ?? "");
  const lines = rows.map((row) => Object.keys(names).map((key) => cell(row[key])));
  const text = [Object.values(names), ...lines].map((line) => `${line.join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: "leaderboard.csv" }).click();
}

function boardLegend(rows) {
  return [
    "Best first, within each workload: by speed-up where rows share a baseline, and otherwise by throughput.",
    "Rows that cannot be told apart share a rank.",
    "Rows that failed, gave other answers or only simulate their quantisation are left out.",
    rows.some((row) => row.disturbed) && "Other processes disturbed some rows. Resume the sweep on a quiet machine to rank them.",
    rows.some((row) => known(row.speedup_low)) &&
      "Speed-ups are measured by alternating with the baseline, which cancels background noise.",
    rows.some((row) => row.load) &&
      "Under load, times include the queue. Rows are ranked by capacity, or at a fixed rate by their p95.",
    rows.some((row) => known(row.memory)) && "Memory is the whole process's, or on a GPU the device's.",
    rows.some((row) => row.answers.includes("(")) && "Answers are checked against PyTorch eager in float32. A bare number is the relative error.",
    rows.some((row) => row.source) && "Imported rows are unchecked.",
    rows.some((row) => row.rough) && "~ From few calls, so rough.",
    rows.some((row) => row.random) && "* Random weights.",
    rows.some((row) => row.doubts.length) && "† In doubt: see Information.",
  ].filter(Boolean);
}

function leaderboardView() {
  if (!LISTED.length) return [element("p", {}, "There is nothing to rank yet: no job is ok and timed.")];
  const hardware = distinct(LISTED, "hardware");
  const [controls, boards] = [element("div", { class: "controls" }), element("div", { id: "boards" })];
  const ofTab = () => LISTED.filter((row) => row.hardware === state.among("hardware", hardware));
  const byWork = () => [...grouped(filtered(ofTab()), (row) => row.work)].sort((a, b) => byWords(a[0], b[0]));

  function showControls() {
    const rows = ofTab();
    const works = distinct(rows, "work").sort(byWords);
    const scored = LISTED.some((row) => known(row.score));
    const download = () => downloadCsv(byWork().flatMap(([, own]) => bestFirst(own)));
    controls.replaceChildren(
      ...[
        field("q", "Search", { type: "search", placeholder: "Model, backend, tag…" }, showBoards),
        works.length > 1 && select("work", "Workload", ["", ...works], showBoards, (work) => work || "Each"),
        switches("no-backend", "Backends", distinct(rows, "backend").sort(), showBoards),
        distinct(rows, "dtype").length > 0 && switches("no-dtype", "Dtypes", distinct(rows, "dtype").sort(), showBoards),
        scored && field("score", "Least score", { type: "number", step: "any" }, showBoards),
        element("button", { class: "plain", onclick: download }, "Download CSV"),
      ].filter(Boolean),
    );
    showBoards();
  }

  function showBoards() {
    const [groups, all, holder] = [byWork(), ofTab(), element("div")];
    const size = groups.length > 2 ? PAGE / 4 : PAGE;
    const build = ([work, rows]) => boardTable(work, rows, size, showBoards);
    const count = groups.reduce((sum, [, rows]) => sum + rows.length, 0);
    const machines = distinct(all, "place").map((place) => machineText(DATA.places[place].machine));
    const where = [...new Set(machines)].filter(Boolean).slice(0, 3).join("; ");
    boards.replaceChildren(
      element("p", { class: "dim", role: "status" }, `${count.toLocaleString("en")} of ${counted(all.length, "row")}. ${where}`),
      holder,
      inPages(holder, groups, TABLES_AT_ONCE, build, "workload"),
      count ? note(boardLegend(all).join(" ")) : element("p", {}, "No row passes these filters."),
    );
  }

  showControls();
  return [tabs("hardware", "Hardware", hardware, showControls), controls, boards];
}

const byWords = new Intl.Collator("en", { numeric: true }).compare;
