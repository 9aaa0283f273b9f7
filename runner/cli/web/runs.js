// Shows the run that the address names, or else the list, and follows its changes. Gradio runs this with its
// `element` and `trigger`.

const PAUSE_MS = 1000;
// Gradio offers an event to Python only if this script has its name in quotes.
const ACTIONS = ["cancel", "resume", "edit", "push"];
let following = new AbortController();
let shownAddress = null;
let shownHtml = "";

function show(html) {
  // Drawing it anew would close what the visitor has unfolded.
  if (html !== shownHtml) element.querySelector(".panel").innerHTML = shownHtml = html;
}

async function follow() {
  // A late answer about the previous run must never be shown.
  following.abort();
  following = new AbortController();
  const { signal } = following;
  const run = address.part("run");
  if (location.hash !== shownAddress) {
    shownAddress = location.hash;
    show("");
    trigger("clear");
    scrollTo(0, 0);
  }
  if (!run && address.part("tab") !== "runs") return;
  let seen = "";
  while (!signal.aborted) {
    const news = await fetch(`runs?${new URLSearchParams({ run, seen })}`, { signal })
      .then((answer) => (answer.status === 200 ? answer.json() : null))
      .catch(() => null);
    if (news && !signal.aborted) {
      seen = news.version;
      show(news.html);
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
}

element.addEventListener("click", ({ target }) => {
  if (ACTIONS.includes(target.dataset.action)) trigger(target.dataset.action, { run: address.part("run") });
  else if (!target.closest("a")) target.closest("tr")?.querySelector("[data-run]")?.click();
});
addEventListener("hashchange", follow);
addEventListener("run-changed", follow);
follow();
