// A table for each workload, with the rows of all hardware and batch sizes. Unlike work is never ranked together.

// A row that is disturbed, outdated or outside a limit is listed beneath the others, without a rank.
const LISTED = ROWS.filter((row) => (row.ranked || (row.status === "ok" && row.disturbed)) && known(row.throughput ?? row.latency));
const MODELS = distinct(LISTED, "model");
const TABLES_AT_ONCE = 12;
const MOST_POINTS = 500;
const searchingTheBoards = searchIn(LISTED, boardColumns);

function modelName(row) {
  const address = `https://huggingface.co/${row.model.split("/").map(encodeURIComponent).join("/")}`;
  const name = row.hub ? element("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, row.model) : row.model;
  return [name, row.random && element("span", { class: "dim", title: "Random weights" }, "\u00a0*")];
}

function backendCell(row) {
  const marked = row.marked.map((warning) => DATA.warnings[warning]).join(" ");
  return [row.backend, marked ? element("span", { class: "bad", title: marked }, "\u00a0†") : null];
}

function speedupCell(row) {
  if (!known(row.speedup) || row.disturbed) return "";
  const times = `${row.speedup.toFixed(2)}×`;
  if (!known(row.speedup_low)) return row.speedup === 1 ? element("span", { class: "dim" }, "baseline") : times;
  const verdict = { faster: "good", slower: "bad" }[row.direction];
  const interval = `${row.speedup_low.toFixed(2)}–${row.speedup_high.toFixed(2)}`;
  return [element("span", { class: verdict, title: `over ${row.baseline}` }, times), " ", element("span", { class: "dim" }, interval)];
}

function answersCell(row) {
  if (!known(row.agreement) || (row.agreement === 1 && row.answers === "same")) return row.answers;
  const numbers = row.answers === "unchecked" ? "unchecked" : `numbers ${row.answers}`;
  return [`${row.agreement === 1 ? "all" : percent(row.agreement)}\u00a0agree,`, " ", element("span", { class: "dim" }, numbers)];
}

/** Whether the machine's drift moved a figure under load by enough to show. */
function isAdjusted(row) {
  const [adjusted, measured] = known(row.adjusted_p95_ms) ? [row.adjusted_p95_ms, row.p95_ms] : [row.adjusted_throughput, row.throughput];
  return known(adjusted) && Math.abs(adjusted / measured - 1) > 0.005;
}

/** Rows that were judged on different examples compare only through the original's figure on the same ones. */
function qualityCell(key, factor, rows) {
  const shown = (value) => (known(value) ? figure(factor * value) : "");
  const varies = differentExamples(rows, key);
  return (row) => {
    const [ours, original] = [row[key], row[`reference_${key}`]].map(shown);
    return ours && [ours, ...(original && (varies || original !== ours) ? [" ", element("span", { class: "dim" }, `was\u00a0${original}`)] : [])];
  };
}

const differentExamples = (rows, key) =>
  [...grouped(rows, (row) => row.model).values()].some((members) => new Set(distinct(members, `reference_${key}`).map(rounded)).size > 1);

/** The original's answers first, then by how many changed, then by how far. Unchecked ones have no place. */
function distance(row) {
  if (!known(row.relative_error)) return known(row.agreement) ? 1 - row.agreement : null;
  return 1 - (row.agreement ?? 1) + Math.min(row.relative_error, 1) * 1e-6;
}

function boardColumns(rows) {
  const fastest = rows.reduce((most, row) => Math.max(most, (known(row.rank) && row.throughput) || 0), 0);
  const number = (key, title, more = {}) => ({ key, title, kind: "figure", cell: (row) => figure(row[key]), ...more });
  const words = (key, title, more = {}) => ({ key, title, kind: "name", cell: (row) => row[key], ...more });
  const means = rows.filter((row) => row.is_mean).length;
  const latency = means === rows.length ? "Mean latency" : means ? "Latency" : "Median latency";
  const baselines = distinct(rows.filter((row) => known(row.speedup_low)), "baseline");
  const decorate = (cell, row) => {
    if (!known(row.rank)) return;
    cell.classList.add("share");
    cell.style.setProperty("--share", `${(100 * (row.throughput ?? 0)) / fastest}%`);
  };
  const rate = { falling: true, decorate, cell: (row) => row.load?.capacity || figure(row.throughput) };
  const quality = DATA.quality.filter(([key]) => rows.some((row) => known(row[key]))).slice(0, 2);
  return [
    MODELS.length > 1 && words("model", "Model", { kind: "name long", cell: modelName }),
    words("backend", "Backend", { cell: backendCell }),
    words("precision", "Precision", { kind: "name short" }),
    distinct(LISTED, "hardware").length > 1 && words("hardware", "Hardware"),
    distinct(rows, "batch_size").length > 1 && number("batch_size", "Batch", { cell: (row) => String(row.batch_size ?? "") }),
    words("settings", "Settings"),
    words("run", "Run"),
    number("speedup", `Speed-up${baselines.length === 1 ? ` over ${baselines[0]}` : ""} (95%)`, { falling: true, cell: speedupCell, kind: "figure speedup" }),
    number("throughput", `${rows[0].load?.capacity ? "Capacity" : "Throughput"} (${rows[0].unit})`, rate),
    rows.some(isAdjusted) && number("adjusted_throughput", `Adjusted for drift (${rows[0].unit})`, { falling: true }),
    number("latency", `${latency} (ms)`),
    number("p95_ms", "p95 (ms)", { cell: (row) => (row.rough ? "~" : "") + figure(row.p95_ms) }),
    rows.some(isAdjusted) && number("adjusted_p95_ms", "p95 adjusted for drift (ms)"),
    number("ttft_p50_ms", "First token (ms)"),
    number("cost_per_million", "Cost\u00a0per\u00a0million at capacity"),
    number("memory", "Memory (MiB)"),
    ...quality.map(([key, title, factor, sign]) => number(key, title, { falling: sign > 0, cell: qualityCell(key, factor, rows) })),
    rows.some((row) => known(row.score) && !known(row.accuracy)) && number("score", "Score", { falling: true }),
    words("answers", "Answers", { kind: "words", cell: answersCell, sortBy: distance }),
    words("outcome", "Outcome", { kind: "words" }),
  ].filter((column) => column && rows.some((row) => known(row[column.key]) && row[column.key] !== ""));
}

/** The rows as the screen has them. */
function inOrder(rows, columns = boardColumns(rows)) {
  const column = columns.find(({ key }) => key === state.get("sort"));
  if (!column) return state.get("order") === "desc" ? bestFirst(rows).reverse() : bestFirst(rows);
  return sorted(bestFirst(rows), column.sortBy ?? ((row) => row[column.key]), state.get("order") === "desc");
}

function boardTable(work, rows, size, changed) {
  const [key, falling, columns] = [state.get("sort"), state.get("order") === "desc", boardColumns(rows)];
  const sortBy = (column, down) => (state.set({ sort: column?.key ?? "", order: down ? "desc" : column ? "asc" : "" }), changed());
  const rank = { title: "#", key: "rank", kind: "rank", cell: (row) => String(row.rank ?? "–") };
  for (const column of [rank, ...columns]) {
    const onclick = () => sortBy(column === rank ? null : column, column.key === key ? !falling : column.falling);
    const direction = column.key === key && (falling ? "descending" : "ascending");
    const button = element("button", { onclick, "data-key": `sort ${work} ${column.key}` }, column.title);
    column.head = () => element("th", { class: column.kind, scope: "col", "aria-sort": direction }, button);
  }
  // Cards have no headings to sort by.
  const options = [{ key: "", title: "Rank" }, ...columns].map((choice) => element("option", { value: choice.key, selected: choice.key === key && "" }, choice.title));
  const onchange = ({ target }) => ((column) => sortBy(column, column?.falling))(columns.find((choice) => choice.key === target.value));
  const reverse = () => sortBy(columns.find((column) => column.key === key), !falling);
  const sorter = element(
    "div",
    { class: "sorter dim" },
    element("label", {}, "Sort by ", element("select", { onchange, "data-key": `sorter ${work}` }, options)),
    element("button", { class: "plain", onclick: reverse, "data-key": `reverse ${work}` }, `Reverse ${falling ? "↓" : "↑"}`),
  );
  const sizes = distinct(rows, "batch_size");
  const heading = [...(MODELS.length === 1 ? [...modelName(rows[0]), ": "] : []), work, sizes.length === 1 && `, batch ${sizes[0]}`];
  const classOf = (row) => ({ chosen: "chosen", tied: "tied", fastest: "tied" })[row.outcome];
  return element("section", { class: "board" }, element("h2", {}, heading), sorter, table(work, [rank, ...columns], inOrder(rows, columns), size, classOf));
}

function downloadCsv(rows) {
  const names = { hardware: "hardware", work: "workload", model: "model", backend: "backend", dtype: "dtype" };
  Object.assign(names, { quantization: "quantization", settings: "settings", run: "run", score: "score" });
  Object.assign(names, { throughput: "throughput", unit: "throughput_unit", latency: "latency_ms", memory: "memory_mib" });
  for (const key of ["p95_ms", "ttft_p50_ms", "speedup", "speedup_low", "speedup_high", "answers", "rank"]) names[key] = key;
  for (const key of ["not_ranked", "precision", "batch_size", "agreement", ...DATA.quality.map(([name]) => name), "outcome"]) names[key] = key;
  const underLoad = ["capacity_low", "capacity_high", "adjusted_throughput", "adjusted_p95_ms", "cost_per_million"];
  for (const key of rows.some((row) => row.load) ? underLoad : []) names[key] = key;
  // A spreadsheet would run text that starts like a formula.
  const cell = (value) =>
    typeof value === "string" ? `"${value.replace(/^(?= *[=+\-@\t\r])/, "'").replaceAll('"', '""')}"` : (value ?? "");
  const whole = rows.map((row) => ({ ...row, not_ranked: known(row.rank) ? null : row.outcome }));
  const lines = whole.map((row) => Object.keys(names).map((key) => cell(row[key])));
  const text = [Object.values(names), ...lines].map((line) => `${line.join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: "leaderboard.csv" }).click();
}

function boardLegend(rows) {
  const has = (test) => rows.some(test);
  return [
    "The best row comes first. Rows that cannot be told apart share a rank.",
    has((row) => row.outcome === "tied") && "Of tied rows, the answer names the simplest.",
    has((row) => !known(row.rank)) && "Where a row has no rank, its outcome says why.",
    MODELS.length > 1 && has((row) => row.outcome) && "An outcome compares the rows of one model.",
    has((row) => row.raced) && "The candidates were timed in turns, which decides their order. The winner was then measured again in full, so its figures are from another moment.",
    has((row) => known(row.speedup_low)) && !has((row) => row.raced) && "Speed-ups are measured by alternating with the baseline, which cancels background noise, so they decide the order.",
    ROWS.length > rows.length && "Rows that failed, gave wrong answers or only simulate their quantisation are left out.",
    has((row) => row.load) && "Under load, times include the queue. Rows are ranked by capacity, or at a fixed rate by their p95.",
    has(isAdjusted) && "The machine's speed drifted between jobs, as the baseline's timings show. The adjusted figure takes that out, so the ranks and the answer go by it.",
    has((row) => known(row.cost_per_million)) && "The cost is that of a machine that is kept full. At a lower rate, a request costs more.",
    has((row) => row.prepares) && "The p95 includes preparing the input, such as tokenising. The median is the model's alone.",
    has((row) => known(row.memory)) && "Memory is the whole process's, or on a GPU the device's.",
    has((row) => known(row.relative_error)) && "Answers are checked against PyTorch in float32: same means within 0.1%, and near means within the tolerance of that precision.",
    has((row) => known(row.agreement)) && "An answer agrees if it is the original's, such as the same label, even where the numbers behind it differ.",
    DATA.quality.length > 0 && "“Was” gives the original model's figure on the same examples.",
    has((row) => row.answers.includes("(")) && "The number in brackets is the relative error.",
    has((row) => row.source) && "Imported rows are unchecked.",
    has((row) => row.rough) && "~ From few calls, so rough.",
    has((row) => row.random) && "* Random weights.",
    has((row) => row.marked.length) && "† In doubt: see Information.",
  ].filter(Boolean);
}

function leaderboardView() {
  if (!LISTED.length) return [element("p", {}, "There is nothing to rank yet: no job is ok and timed.")];
  const [boards, status] = [element("div", { id: "boards" }), element("p", { class: "dim", role: "status" })];
  const byWork = () => [...grouped(filtered(LISTED), (row) => row.work)].sort((a, b) => b[1].some(isWinner) - a[1].some(isWinner) || byWords(a[0], b[0]));
  const where = distinct(LISTED, "machine").slice(0, 3).map((number) => DATA.machines[number].name);

  function show() {
    const [groups, holder] = [byWork(), element("div")];
    const build = ([work, rows]) => boardTable(work, rows, groups.length > 2 ? PAGE / 4 : PAGE, show);
    const count = groups.reduce((sum, [, rows]) => sum + rows.length, 0);
    const chart = groups.length === 1 && count <= MOST_POINTS && (qualityChart(groups[0][1]) ?? agreementChart(groups[0][1]));
    status.textContent = `${count.toLocaleString("en")} of ${counted(LISTED.length, "row")}. ${where.join("; ")}`;
    const legend = count ? note(boardLegend(LISTED).join(" ")) : element("p", {}, "No row passes these filters.");
    redraw(boards, holder, inPages("workloads", holder, groups, TABLES_AT_ONCE, build, "workload"), legend, chart && chartSection(chart));
  }

  const download = () => downloadCsv(byWork().flatMap(([, rows]) => inOrder(rows)));
  const controls = element("div", { class: "controls" }, filterControls(LISTED, show), element("button", { class: "plain", onclick: download }, "Download CSV"));
  // On a phone they would push the figures off the first screen.
  const isOpen = !narrow() || filtered(LISTED).length < LISTED.length;
  show();
  return [element("details", { class: "filters", open: isOpen && "" }, element("summary", {}, "Filters and download"), controls), status, boards];
}
