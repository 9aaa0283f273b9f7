// The charts' controls, and which rows each chart gets. plots.js draws them.

// A race's winner has a second row, from its first rounds. That is no earlier run to compare with.
const CHARTED = ROWS.filter((row) => row.status !== "incomplete" && !(row.raced && row.outcome === "measured again"));
const MEASURES = {
  latency: () => "Latency (ms)",
  throughput: (rows) => `Throughput (${rows[0].unit})`,
  memory: () => "Memory (MiB)",
  speedup: () => "Speed-up (×)",
  p95_ms: () => "p95 (ms)",
  ...Object.fromEntries(["ttft_p50_ms", "export_s"].map((key) => [key, () => `${DATA.labels[key][0]} (${DATA.labels[key][1]})`])),
};
const STRATEGIES = ["greedy", "sample", "beam"];

/** Names each row by its backend, and by as much else as it takes to tell it from the others of that backend. */
function naming(rows, keys = ["precision", "settings"]) {
  const needed = new Map();
  for (const [backend, members] of grouped(rows, (row) => row.backend)) {
    needed.set(backend, keys.filter((key) => new Set(members.map((row) => row[key] || null)).size > 1));
  }
  const precisions = distinct(rows, "precision").length;
  const told = (row, key) => needed.get(row.backend).includes(key) || (key === "precision" && (precisions > 1 || row.quantization));
  const word = (row, key) => (key === "batch_size" ? `batch=${row[key]}` : row[key]);
  return (row) => [row.backend, ...keys.filter((key) => told(row, key)).map((key) => word(row, key))].filter(Boolean).join(" ");
}

const hasData = (chart) => chart && chart.traces.some((trace) => trace.type === "box" || trace.y.some(known));

function chartsView() {
  const view = element("div");
  const timed = CHARTED.filter((row) => row.ranked);
  const models = distinct(timed, "model");

  function show() {
    // Each choice that the reader has not made is the winner's.
    const choose = (name, choices, rows, field) => state.among(name, choices, String(rows.find(isWinner)?.[field]));
    const model = choose("model", models, timed, "model");
    const ofModel = CHARTED.filter((row) => row.model === model);
    const fitting = ofModel.filter((row) => row.ranked);
    // The workload that has most rows comes first.
    const common = (field, rows) => [...grouped(rows, (row) => String(row[field] ?? ""))].sort((a, b) => b[1].length - a[1].length);
    const families = common("family", fitting).map(([family]) => family);
    const family = choose("family", families, families.flatMap((name) => fitting.filter((row) => row.family === name)), "family");
    const ofFamily = ofModel.filter((row) => row.family === family);
    const strategies = STRATEGIES.filter((name) => ofFamily.some((row) => row.strategy === name));
    const strategy = choose("strategy", strategies, strategies.flatMap((name) => ofFamily.filter((row) => row.strategy === name)), "strategy");
    const ofStrategy = ofFamily.filter((row) => !strategies.length || row.strategy === strategy);
    // Beam searches of different widths are different work.
    const works = common("workload", ofStrategy).map(([work]) => work);
    const work = choose("variety", works, ofStrategy, "workload");
    const ofWork = ofStrategy.filter((row) => String(row.workload) === work);
    const batches = distinct(ofWork, "batch_size").sort((a, b) => a - b).map(String);
    const batch = choose("batch", batches, ofWork, "batch_size");
    const backends = distinct(ofWork, "backend").sort();
    const isOn = (row) => !state.values.getAll("hide").includes(row.backend);
    const inBatch = (row) => String(row.batch_size ?? "") === (batch ?? "");
    const rows = ofWork.filter((row) => isOn(row) && inBatch(row));
    const measures = Object.keys(MEASURES).filter((key) => ofWork.some((row) => row.ranked && known(row[key])));
    const measure = state.among("measure", measures);
    const peers = timed.filter((row) => row.work === ofWork[0]?.work && isOn(row));
    const controls = [
      models.length > 0 && select("model", "Model", models, show, String, model),
      families.length > 1 && select("family", "Workload", families, show, String, family),
      works.length > 1 && select("variety", "Variant", works, show, (number) => DATA.workloads[number].title, work),
      batches.length > 1 && select("batch", "Batch size", batches, show, String, batch),
      measures.length > 0 && select("measure", "Measure", measures, show, (key) => MEASURES[key](ofWork)),
      backends.length > 0 && switches("hide", "Backends", backends, show),
    ];
    const good = rows.filter((row) => row.ranked);
    const loaded = ofWork.find((row) => row.load)?.load;
    const charts = [
      loadChart(ofModel.filter((row) => row.ranked && row.load && row.load.request === loaded?.request && isOn(row))),
      qualityChart(peers, model),
      agreementChart(peers, model),
      barChart(rows, measure, ofWork),
      speedupChart(good),
      distributionChart(good.filter((row) => !row.load)),
      batchChart(ofWork.filter((row) => row.ranked && isOn(row))),
      memoryChart(peers),
      historyChart(good, measure),
      funnelChart(),
    ].filter(hasData);
    redraw(
      view,
      element("div", { class: "controls" }, controls),
      strategies.length > 0 && tabs("strategy", "Strategy", strategies, show, String, strategy),
      element("div", { class: "charts" }, charts.length ? charts.map(chartSection) : element("p", {}, "These rows have nothing to draw.")),
    );
  }

  show();
  return [view];
}

function chartSection(chart) {
  const plot = element("div", { id: `chart-${chart.name}`, role: "img", "aria-label": chart.title, style: `min-height: ${chart.height}px` });
  // Once it is in the page, and has a width.
  queueMicrotask(() => draw(plot, chart));
  return element("section", { class: chart.wide ? "chart wide" : "chart" }, element("h2", {}, chart.title), note(chart.caption), plot);
}
