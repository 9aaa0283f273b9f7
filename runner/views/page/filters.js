// Which rows pass the search and the leaderboard's filters.

/** What its cells show, and what the heading above it or the answer on top says of it. */
function textOf(row, columns) {
  const cells = columns.map((column) => [column.cell(row)].flat().map((part) => part?.textContent ?? (part || "")));
  const around = [row.model, row.name, row.hardware, row.work, known(row.batch_size) ? `batch=${row.batch_size}` : ""];
  return [...cells.flat(), ...around].join(" ").toLowerCase();
}

/** A word matches anywhere, so that bert finds distilbert, but float16 is not bfloat16. A number matches whole if any
 * row has just that number: threads=1 is not threads=16. */
function patternFor(word, texts) {
  const start = /^(float|int|f)\d/.test(word) ? "(?<![bu])" : "";
  const anywhere = start + word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const whole = new RegExp(`${/^\d/.test(word) ? "(?<![a-z\\d]|\\d[.,])" : ""}${anywhere}(?![.,]?\\d)`);
  return /\d$/.test(word) && texts.some((text) => whole.test(text)) ? whole : new RegExp(anywhere);
}

/** Returns a function from a query to a test of one row. The rows' texts are made at the first search. */
function searchIn(rows, columnsOf) {
  let texts;
  return (query) => {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words.length) return () => true;
    texts ??= new Map(
      [...grouped(rows, (row) => row.work).values()].flatMap((members) => {
        const columns = columnsOf(members);
        return members.map((row) => [row, textOf(row, columns)]);
      }),
    );
    const patterns = words.map((word) => patternFor(word, [...texts.values()]));
    return (row) => patterns.every((pattern) => pattern.test(texts.get(row)));
  };
}

/** The choices of a filter that is off while it is empty. */
const anyOf = (rows, key) => ["", ...distinct(rows, key).map(String).sort(byWords)];
const CHOICES = { hardware: "hardware", work: "work", "batch-size": "batch_size" };

function filtered(rows) {
  const [backends, precisions] = [state.values.getAll("no-backend"), state.values.getAll("no-dtype")];
  const chosen = Object.entries(CHOICES).map(([name, key]) => [key, state.among(name, anyOf(rows, key))]);
  const [least, found] = [parseFloat(state.get("score")), searchingTheBoards(state.get("q"))];
  // The reader goes by the score that is shown, which is rounded.
  const shown = (score) => Math.max(score, Number(figure(score).replaceAll(",", "")));
  return rows.filter(
    (row) =>
      chosen.every(([key, value]) => !value || String(row[key]) === value) &&
      !backends.includes(row.backend) &&
      !precisions.includes(row.precision) &&
      (Number.isNaN(least) || (known(row.score) && shown(row.score) >= least)) &&
      found(row),
  );
}

function filterControls(rows, changed) {
  const choice = (name, label) => {
    const choices = anyOf(rows, CHOICES[name]);
    return choices.length > 2 && select(name, label, choices, changed, (value) => value || "All");
  };
  const several = (name, label, key) => distinct(rows, key).length > 1 && switches(name, label, distinct(rows, key).sort(byWords), changed);
  return [
    field("q", "Search", { type: "search", placeholder: "Model, backend, tag…" }, changed),
    choice("hardware", "Hardware"),
    choice("work", "Workload"),
    choice("batch-size", "Batch size"),
    several("no-backend", "Backends", "backend"),
    several("no-dtype", "Precisions", "precision"),
    rows.some((row) => known(row.score)) && field("score", "Least score", { type: "number", step: "any" }, changed),
  ];
}
