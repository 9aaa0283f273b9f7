// Which rows pass the search and the leaderboard's filters.

/** A row's settings as words, whole and in parts: "int8-static threads=2" has int8-static, int8, static, and so on. */
function wordsOf(row) {
  if (!row.words) {
    const settings = [variant(row), row.hardware, known(row.batch_size) && `batch=${row.batch_size}`];
    const whole = settings.filter(Boolean).join(" ").toLowerCase().split(/\s+/);
    row.words = [...new Set([...whole, ...whole.flatMap((word) => word.split(/[-=,/]/))])];
  }
  return row.words;
}

let allWords;

/** A setting matches from its start, and whole if any row has just that word: float16 is not bfloat16, nor threads=1
 * threads=16. A model's name matches anywhere, so that bert finds distilbert. */
function searching(query) {
  const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (!terms.length) return () => true;
  allWords ??= new Set(ROWS.flatMap(wordsOf));
  const tests = terms.map((term) => (allWords.has(term) ? (word) => word === term : (word) => word.startsWith(term)));
  const inName = (name, term) => name.includes(term) && !(/^(float|int)\d/.test(term) && /[bu]/.test(name[name.indexOf(term) - 1] ?? ""));
  return (row) => terms.every((term, index) => inName(row.model.toLowerCase(), term) || wordsOf(row).some(tests[index]));
}

/** The choices of a filter that is off while it is empty. */
const anyOf = (rows, key) => ["", ...distinct(rows, key).map(String).sort(byWords)];
const CHOICES = { hardware: "hardware", work: "work", "batch-size": "batch_size" };

function filtered(rows) {
  const [backends, precisions] = [state.values.getAll("no-backend"), state.values.getAll("no-dtype")];
  const chosen = Object.entries(CHOICES).map(([name, key]) => [key, state.among(name, anyOf(rows, key))]);
  const [least, found] = [parseFloat(state.get("score")), searching(state.get("q"))];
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
