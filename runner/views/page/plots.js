// Each chart, as Plotly's traces and layout. A chart without data is null.

// Okabe and Ito's colours, which colour-blind readers can tell apart, and then some others.
const COLOURS = ["#3987e5", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#9085e9", "#a3a33a", "#8c8c8c"];
const PATTERNS = ["", "/", ".", "x", "-", "|", "\\", "+"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross", "x"];
const MOST_LINES = 40;
const MOST_IN_A_LEGEND = 6;
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
// Plotly reads some HTML in its texts.
const inert = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const colour = (index) => COLOURS[index % COLOURS.length];
const BACKENDS = distinct(ROWS, "backend").sort();
const colourOf = (row) => colour(BACKENDS.indexOf(row.backend));
const newestLast = (rows) => [...rows].sort((a, b) => byWords(a.time ?? "", b.time ?? ""));
// A finger that crosses a chart means to scroll the page, and not to zoom.
const TOUCH = matchMedia("(any-pointer: coarse)").matches || navigator.maxTouchPoints > 0;
const PAPER_WIDTH = 680;

/** A backend keeps its colour from chart to chart. Its further series differ by their `style`, from 0 up. */
function series(rows, nameOf) {
  const groups = [...grouped(rows, nameOf)].sort((a, b) => byWords(a[0], b[0])).slice(0, MOST_LINES);
  return groups.map(([name, members], index) => {
    const style = groups.slice(0, index).filter(([, other]) => other[0].backend === members[0].backend).length;
    return { name: inert(name), members, color: colourOf(members[0]), style };
  });
}

// Plotly takes a second to start, so that waits for the first chart.
function startPlotly() {
  if (window.Plotly) return;
  const textContent = document.getElementById("plotly").textContent;
  document.head.append(Object.assign(document.createElement("script"), { textContent }));
}

function draw(plot, { traces, layout, height = 340 }) {
  if (!plot.isConnected) return;
  const axis = (more = {}) => ({ gridcolor: themed("line"), zerolinecolor: themed("dim"), automargin: true, fixedrange: TOUCH, ...more });
  const whole = {
    height,
    width: printing ? PAPER_WIDTH : undefined,
    dragmode: TOUCH ? false : "zoom",
    margin: { l: 10, r: 10, t: 16, b: 10 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: themed("ink"), family: "system-ui, sans-serif", size: narrow() ? 10 : 12 },
    ...layout,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", maxheight: 2000, ...layout.legend },
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
  startPlotly();
  Plotly.newPlot(plot, traces, whole, { responsive: !printing, displayModeBar: false });
  // Plotly takes a long legend's room from the plot itself.
  const legend = plot.querySelector(".legend .bg")?.getBoundingClientRect().height ?? 0;
  if (legend > height / 6) Plotly.relayout(plot, { height: height + legend });
  plot.on("plotly_afterplot", () => hideCoveredLabels(plot));
  hideCoveredLabels(plot);
}

/** Of two labels that would cover each other, the earlier stays. Its point still shows its name under the pointer. */
function hideCoveredLabels(plot) {
  const kept = [];
  for (const label of plot.querySelectorAll(".annotation")) {
    const box = label.getBoundingClientRect();
    const covers = kept.some((other) => box.left < other.right && other.left < box.right && box.top < other.bottom && other.top < box.bottom);
    label.style.visibility = covers ? "hidden" : "";
    if (!covers) kept.push(box);
  }
}

const titled = (text, more = {}) => ({ title: { text: inert(text) }, ...more });

function barChart(rows, measure, all) {
  if (!rows.some((row) => row.ranked && known(row[measure]))) return null;
  const hardware = distinct(rows, "hardware");
  const groups = series(newestLast(rows), naming(rows));
  const title = MEASURES[measure](all);
  const work = `${rows[0].work}${known(rows[0].batch_size) ? `, batch ${rows[0].batch_size}` : ""}`;
  const caption = `${rows[0].model}: ${work}. ${["throughput", "speedup"].includes(measure) ? "Higher" : "Lower"} is better.`;
  const chart = { name: "bars", wide: true, title: `${title} by hardware and backend`, caption };
  // Three patterns in one colour are hard to tell apart.
  const isCrowded = groups.length > MOST_IN_A_LEGEND || (hardware.length === 1 && groups.some(({ style }) => style > 1));
  if (isCrowded) return { ...chart, ...namedBars(rows, measure, title) };
  const width = Math.min(0.8 / groups.length, (narrow() ? 0.25 : 0.1) * hardware.length);
  const annotations = [];
  const traces = groups.map(({ name, members, color, style }, index) => {
    const cells = hardware.map((place) => members.findLast((row) => row.hardware === place));
    const x = hardware.map((_, place) => place + width * (index + 0.5 - groups.length / 2));
    const y = cells.map((row) => (row?.ranked ? row[measure] : null));
    cells.forEach((row, place) => {
      if (!row || row.ranked) return;
      const text = row.status === "ok" ? row.outcome : statusText(row.status);
      const upright = text.length > 3 && (narrow() || groups.length * hardware.length > 8);
      annotations.push({ x: x[place], y: 0, yanchor: "bottom", text, textangle: upright ? -90 : 0, showarrow: false, font: { color } });
    });
    const hovertext = y.map((value, place) => `${name} on ${inert(hardware[place])}: ${figure(value)}`);
    const labels = { text: y.map(figure), textposition: "outside", cliponaxis: false, hovertext, hoverinfo: "text" };
    const pattern = { shape: PATTERNS[style % PATTERNS.length], fgcolor: themed("paper"), bgcolor: color, size: 7 };
    return { type: "bar", name, x, y, width: width * 0.92, marker: { color, pattern }, ...labels };
  });
  const xaxis = { tickvals: hardware.map((_, place) => place), ticktext: hardware.map(inert), showgrid: false };
  return {
    ...chart,
    traces,
    height: 380,
    layout: {
      annotations,
      barmode: "overlay",
      showlegend: true,
      // The switches above take a backend off with its notes; the legend would leave those behind.
      legend: { y: 1.06, itemclick: false, itemdoubleclick: false },
      xaxis: { ...xaxis, zeroline: false, range: [-0.5, hardware.length - 0.5] },
      yaxis: titled(title, { rangemode: "tozero" }),
    },
  };
}

function namedBars(rows, measure, title) {
  const { traces, height, yaxis } = listChart(bestFirst(rows.filter((row) => row.ranked && known(row[measure]))), (row, index) => {
    const labels = { text: [figure(row[measure])], textposition: "outside", cliponaxis: false, hoverinfo: "text" };
    return { type: "bar", orientation: "h", x: [row[measure]], y: [index], marker: { color: colourOf(row) }, ...labels };
  });
  return { traces, height, layout: { showlegend: false, margin: { l: 10, r: 40, t: 16, b: 10 }, xaxis: titled(title), yaxis } };
}

/** One line for each row, named at the left. */
function listChart(rows, traceOf) {
  const name = naming(rows, ["precision", "settings", "run"]);
  const several = distinct(rows, "hardware").length > 1;
  const shown = rows.slice(0, MOST_LINES);
  const ticktext = shown.map((row) => inert(name(row) + (several ? `, ${row.hardware}` : "")).replace(" ", narrow() ? "<br>" : " "));
  return {
    traces: shown.map((row, index) => ({ name: ticktext[index], ...traceOf(row, index) })),
    height: 90 + 34 * shown.length,
    yaxis: { tickvals: shown.map((_, index) => index), ticktext, range: [shown.length - 0.5, -0.5], zeroline: false },
  };
}

function speedupChart(rows) {
  const paired = bestFirst(rows.filter((row) => known(row.speedup_low) && known(row.speedup_high)));
  if (!paired.length) return null;
  const { traces, height, yaxis } = listChart(paired, (row, index) => ({
    type: "scatter",
    mode: "markers",
    x: [row.speedup],
    y: [index],
    marker: { color: colourOf(row), size: 9 },
    error_x: { array: [row.speedup_high - row.speedup], arrayminus: [row.speedup - row.speedup_low], color: colourOf(row) },
    hovertext: `${row.speedup.toFixed(2)}× (${row.speedup_low.toFixed(2)}–${row.speedup_high.toFixed(2)})`,
    hoverinfo: "text",
  }));
  const one = { type: "line", x0: 1, x1: 1, y0: 0, y1: 1, yref: "paper", line: { color: themed("dim"), dash: "dot" } };
  return {
    name: "speedup",
    title: `Speed-up over ${distinct(paired, "baseline").join(" or ") || "the baseline"}`,
    caption: "With 95% intervals. One that crosses the dotted line shows no clear difference.",
    traces,
    height,
    layout: { showlegend: false, shapes: [one], xaxis: titled("Times as fast", { rangemode: "tozero" }), yaxis },
  };
}

function distributionChart(rows) {
  const sampled = bestFirst(rows.filter((row) => row.distribution.length));
  if (!sampled.length) return null;
  const { traces, height, yaxis } = listChart(sampled, (row, index) => {
    const [, lowerfence, q1, median, q3, upperfence] = row.distribution.map((value) => [value]);
    const box = { lowerfence, q1, median, q3, upperfence };
    return { type: "box", orientation: "h", y: [index], width: 0.55, marker: { color: colourOf(row) }, hoverinfo: "x", ...box };
  });
  return {
    name: "distribution",
    title: "Latency of single calls",
    caption: "The box holds the middle half, and the whiskers reach the 5th and 95th percentiles.",
    traces,
    height,
    layout: { showlegend: false, xaxis: titled("Latency (ms)", { rangemode: "tozero" }), yaxis },
  };
}

function lines(rows, nameOf, xOf, key) {
  return series(newestLast(rows), nameOf).map(({ name, members, color, style }) => {
    const points = [...new Map(members.map((row) => [xOf(row), row[key]]))];
    if (typeof points[0][0] === "number") points.sort((a, b) => a[0] - b[0]);
    const line = { color, dash: DASHES[style % DASHES.length] };
    return { type: "scatter", mode: "lines+markers", name, x: points.map(([x]) => x), y: points.map(([, y]) => y), line };
  });
}

function withHardware(rows) {
  const [name, several] = [naming(rows), distinct(rows, "hardware").length > 1];
  return (row) => name(row) + (several ? `, ${row.hardware}` : "");
}

/** A race tries most candidates at one size only. Those make no line, and would fill the legend. */
function batchChart(all) {
  const timed = all.filter((row) => known(row.throughput) && known(row.batch_size));
  const nameOf = withHardware(timed);
  const rows = [...grouped(timed, nameOf).values()].filter((members) => distinct(members, "batch_size").length > 1).flat();
  if (!rows.length) return null;
  const sizes = distinct(rows, "batch_size");
  return {
    name: "batch",
    title: "Throughput against batch size",
    caption: "Where a line flattens, a larger batch only adds latency.",
    traces: lines(rows, nameOf, (row) => row.batch_size, "throughput"),
    height: 380,
    layout: {
      showlegend: true,
      xaxis: titled("Batch size", { type: "log", tickvals: sizes }),
      yaxis: titled(MEASURES.throughput(rows), { rangemode: "tozero" }),
    },
  };
}

/** A candidate's rows of different rates share one line, which is simulated, and their measured points. */
function loadChart(rows) {
  if (!rows.length) return null;
  const limits = [...new Set(rows.map((row) => row.load.limit))].filter(known).sort((a, b) => a - b);
  const measured = (members) => members.flatMap((row) => row.load.measured).filter((point) => point.every(known));
  const top = Math.max(2 * (limits.at(-1) ?? 0), ...measured(rows).map(([, ms]) => Math.min(1.1 * ms, 6 * limits.at(-1))));
  const along = (points) => ({ type: "scatter", x: points.map(([rate]) => rate), y: points.map(([, ms]) => ms) });
  const hovertemplate = "%{x:.3r} requests/s: %{y:.3r} ms";
  const traces = series(newestLast(rows), withHardware(rows)).flatMap(({ name, members, color, style }) => {
    const curve = (members.findLast((row) => row.load.capacity) ?? members.at(-1)).load.curve;
    const marker = { color, size: 9, symbol: SYMBOLS[style % SYMBOLS.length] };
    return [
      { ...along(curve), name, legendgroup: name, hovertemplate, mode: "lines", line: { color, dash: DASHES[style % DASHES.length] } },
      { ...along(measured(members)), name, legendgroup: name, hovertemplate, mode: "markers", marker, showlegend: false },
    ];
  });
  const line = { color: themed("dim"), dash: "dot" };
  const label = (limit) => (limits.length > 3 ? {} : { text: `limit ${figure(limit)} ms`, textposition: "start", yanchor: "bottom" });
  return {
    name: "load",
    wide: true,
    title: "Response time against rate",
    caption: "Points are measured, and lines are simulated from the measured calls. A line crosses its limit at the capacity.",
    traces,
    height: 420,
    layout: {
      showlegend: true,
      shapes: limits.map((y) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line, label: label(y) })),
      xaxis: titled("Requests a second", { rangemode: "tozero" }),
      yaxis: titled("Response time p95 (ms)", { range: [0, top] }),
    },
  };
}

/** `sign` is 1 where more of `valueOf` is better, and -1 where less is. */
function tradeOffChart(name, all, valueOf, sign, title, axisTitle) {
  const measure = all.every((row) => known(row.throughput)) ? "throughput" : "latency";
  const rows = sorted(all.filter((row) => known(row.order) && known(valueOf(row)) && known(row[measure])), (row) => row[measure], measure === "throughput");
  if (new Set(rows.map(valueOf)).size < 2) return null;
  const front = [];
  for (const row of rows) if (!front.length || sign * valueOf(row) > sign * valueOf(front.at(-1))) front.push(row);
  const points = (members) => ({ type: "scatter", x: members.map((row) => row[measure]), y: members.map(valueOf) });
  const [models, told] = [distinct(rows, "model").length, naming(rows, ["precision", "hardware", "batch_size", "settings"])];
  const traces = series(rows, (row) => row.backend).map(({ name, members, color }) => ({
    ...points(members),
    name,
    mode: "markers",
    marker: { color, size: members.map((row) => (front.includes(row) || (row.outcome === "chosen" && models === 1) ? 14 : 8)), symbol: members.map((row) => (row.outcome === "chosen" && models === 1 ? "star" : "circle")) },
    hovertext: members.map((row) => `${inert(row.model)}<br>${inert(told(row))}<br>${figure(row[measure])}, ${figure(valueOf(row))}`),
    hoverinfo: "text",
  }));
  const label = (row) => inert(models > 1 ? row.model.split("/").at(-1) : [row.backend, row.precision].filter(Boolean).join(" "));
  const right = Math.max(...rows.map((row) => row[measure]));
  const named = new Set([...(models === 1 ? rows.filter(isWinner) : []), ...front.slice(0, 6)]);
  const annotations = [...named].map((row) => {
    const xanchor = row[measure] > 0.75 * right ? "right" : "center";
    return { x: row[measure], y: valueOf(row), text: label(row), xanchor, yanchor: "bottom", yshift: 8, showarrow: false };
  });
  const line = { color: themed("dim"), dash: "dot", width: 1.5 };
  return {
    name,
    title,
    wide: name !== "memory",
    caption: `The large points are the frontier: no other row beats them on both counts.${models === 1 && rows.some((row) => row.outcome === "chosen") ? " The star is the chosen row." : ""}`,
    traces: [{ ...points(front), name: "Frontier", mode: "lines", line, hoverinfo: "skip" }, ...traces],
    height: 380,
    layout: { annotations, xaxis: titled(MEASURES[measure](rows), { rangemode: "tozero" }), yaxis: titled(axisTitle) },
  };
}

/** By the first figure in which the rows differ. Only a task's own figures and scores compare two models. */
function qualityChart(rows, model = MODELS.length === 1 ? MODELS[0] : null) {
  const members = rows.filter((row) => row.model === model);
  const scaled = (key, factor) => (row) => (known(row[key]) ? factor * row[key] : null);
  const lossy = members.some((row) => row.answers.startsWith("near"));
  const figures = [
    ...DATA.quality.map(([key, title, factor, sign]) => {
      const [value, original] = [key, `reference_${key}`].map((name) => (row) => rounded(scaled(name, factor)(row)));
      if (!differentExamples(members, key)) return [key === "cosine_mean" ? members : rows, value, sign, title];
      return [members.filter((row) => known(value(row)) && known(original(row))), (row) => rounded(value(row) - original(row)), sign, `${title}, less the original's`];
    }),
    // A measured accuracy is a row's score too, and must not come back here after it was found not to compare.
    [differentExamples(members, "accuracy") ? [] : rows, (row) => row.score, 1, "Score"],
    [lossy && !agreementChart(rows, model) ? members : [], (row) => (row.answers.startsWith("same") ? 0 : row.relative_error), -1, "Relative error (lower is better)"],
  ];
  const charts = figures.map(([among, valueOf, sign, axis]) => tradeOffChart("quality", among, valueOf, sign, "Quality against speed", axis));
  return charts.find(Boolean);
}

/** With the limit that the answer was chosen under. */
function agreementChart(rows, model = MODELS.length === 1 ? MODELS[0] : null) {
  const members = rows.filter((row) => row.model === model);
  const percent = (row) => (known(row.agreement) ? 100 * row.agreement : null);
  const chart = tradeOffChart("agreement", members, percent, 1, "Agreement against speed", "Answers that are the original's (%)");
  const limit = members.find((row) => row.min_agreement)?.min_agreement;
  if (!chart || !limit) return chart;
  const y = 100 * limit;
  chart.layout.shapes = [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: themed("dim"), dash: "dash", width: 1.5 } }];
  chart.layout.annotations.push({ xref: "paper", x: 0, y, text: `Limit: ${rounded(y)}%`, xanchor: "left", yanchor: "bottom", showarrow: false });
  chart.caption += " A row above the limit is chosen only if your examples are enough to prove that.";
  return chart;
}

/** Two runtimes in float32 differ in the sixth digit, which is no difference in quality. */
const rounded = (value) => (known(value) ? Number(value.toPrecision(4)) : null);

const memoryChart = (rows) => tradeOffChart("memory", rows, (row) => row.memory, -1, "Memory against speed", "Memory (MiB)");

function historyChart(all, measure) {
  const rows = all.filter((row) => known(row[measure]));
  const nameOf = withHardware(rows);
  const repeated = [...grouped(rows, nameOf).values()].filter((members) => members.length > 1);
  if (!repeated.length) return null;
  const byTag = rows.every((row) => row.run) && repeated.every((members) => distinct(members, "run").length === members.length);
  if (!byTag && !rows.every((row) => row.time)) return null;
  const xOf = byTag ? (row) => inert(row.run) : (row) => row.time;
  const order = { type: "category", categoryorder: "array", categoryarray: [...new Set(newestLast(rows).map(xOf))] };
  const title = MEASURES[measure](rows);
  return {
    name: "history",
    title: `${title} from run to run`,
    caption: "Runs from different times drift. Of the measures, the speed-up drifts least.",
    traces: lines(rows, nameOf, xOf, measure),
    height: 380,
    layout: { showlegend: true, xaxis: byTag ? order : titled("Time (UTC)"), yaxis: titled(title, { rangemode: "tozero" }) },
  };
}

function funnelChart() {
  const { steps, counts } = DATA.funnel;
  if (!counts.length) return null;
  const traces = counts.slice(0, MOST_LINES).map(([name, y], index) => {
    const color = colour(BACKENDS.includes(name) ? BACKENDS.indexOf(name) : index);
    return { type: "bar", name: inert(name), x: steps, y, text: y.map((n) => `${n ?? ""}`), textposition: "outside", cliponaxis: false, marker: { color } };
  });
  return {
    name: "funnel",
    wide: true,
    title: "Export funnel",
    caption: "How many of the models got as far as each step.",
    traces,
    height: 380,
    layout: { barmode: "group", showlegend: true, legend: { y: 1.06 }, xaxis: {}, yaxis: titled("Models") },
  };
}
