// The frame around the views.

const VIEWS = Object.fromEntries(
  Object.entries({
    leaderboard: ["Leaderboard", leaderboardView, true],
    charts: ["Charts", chartsView, LISTED.some((row) => row.ranked) || DATA.funnel.counts.length],
    tables: [DATA.funnel.counts.length ? "Funnel" : "Profiles", sectionsView, DATA.sections.length],
    failures: [`Failures (${UNRANKED.length.toLocaleString("en")})`, failuresView, UNRANKED.length],
    information: ["Information", informationView, true],
  }).filter(([, [, , present]]) => present),
);

function showView() {
  redraw(document.getElementById("view"), VIEWS[state.among("view", Object.keys(VIEWS))][1]());
}

function showAll() {
  const list = tabs("view", "Views", Object.keys(VIEWS), showView, (name) => VIEWS[name][0]);
  redraw(document.getElementById("views"), list);
  showView();
}

function showFrame() {
  const { introduction, citation } = DATA.front;
  const days = distinct(ROWS, "time").map((time) => time.slice(0, 10)).sort();
  const when = days.length ? `, measured ${[...new Set([days[0], days.at(-1)])].join(" to ")}` : "";
  const scope = [counted(distinct(ROWS, "model").length, "model"), counted(BACKENDS.length, "backend"), counted(ROWS.length, "job")];
  const paragraphs = (introduction ?? "").split(/\n\s*\n/).filter((text) => text.trim());
  document.getElementById("introduction").append(note(`${scope.join(", ")}${when}.`), ...paragraphs.map((text) => element("p", {}, text)));
  const cited = citation ? [element("h2", {}, "Citation"), element("pre", {}, citation.trim()), copyButton(citation.trim(), "Copy citation")] : [];
  document.getElementById("footer").append(...cited, element("p", {}, `Written by runner ${DATA.version}.`));
}

/** Paper has every row and every folded part, in light colours. */
function setPrinting(on) {
  printing = on;
  document.documentElement.classList.toggle("paper", on);
  showView();
  for (const part of document.querySelectorAll("#answers details, td details")) part.open = on;
}

showFrame();
showAll();
addEventListener("hashchange", () => {
  [state.values, state.typedIn] = [new URLSearchParams(location.hash.slice(1)), null];
  showAll();
});
addEventListener("resize", fitTables);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", () => printing || showView());
