// The upload field. Gradio runs this with its `element`, `props` and `trigger`, and keeps its own upload route closed.

function choose(value) {
  props.value = value;
  trigger("input");
}

element.addEventListener("click", ({ target }) => {
  if (target.matches(".pick")) element.querySelector("input").click();
  if (target.matches(".remove")) choose("");
});

element.addEventListener("change", async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  if (file.size > props.most_bytes) {
    choose(props.failed + props.too_large);
  } else {
    const answer = await fetch(`upload?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file }).catch(() => null);
    const refusal = `The upload failed (${answer ? `HTTP ${answer.status}` : "no answer"}). Try again, or with a smaller file.`;
    choose(answer?.ok ? await answer.text() : props.failed + (answer?.status === 422 ? await answer.text() : refusal));
  }
  target.value = "";
});
