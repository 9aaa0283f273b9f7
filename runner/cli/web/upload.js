// The upload field. Gradio runs this with its `element`, `props` and `trigger`, and keeps its own upload route closed.

let sending = new AbortController();

// It also ends an upload that is under way, which would otherwise replace this choice later.
function choose(value) {
  sending.abort();
  sending = new AbortController();
  props.value = value;
  trigger("input");
}

// Returns the file's handle, or why there is none.
async function send(file, signal) {
  try {
    const answer = await fetch(`upload?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file, signal });
    if (answer.ok) return await answer.text();
    if (answer.status === 422) return props.failed + (await answer.text());
    return `${props.failed}The upload failed (HTTP ${answer.status}). Try again, or with a smaller file.`;
  } catch {
    return `${props.failed}The upload failed (no answer). Try again, or with a smaller file.`;
  }
}

element.addEventListener("click", ({ target }) => {
  if (target.matches(".pick")) element.querySelector("input").click();
  if (target.matches(".remove")) choose("");
});

element.addEventListener("change", async ({ target }) => {
  const [file] = target.files;
  target.value = "";
  if (!file) return;
  if (file.size > props.most_bytes) return choose(props.failed + props.too_large);
  choose(props.under_way);
  const { signal } = sending;
  const outcome = await send(file, signal);
  if (!signal.aborted) choose(outcome);
});
