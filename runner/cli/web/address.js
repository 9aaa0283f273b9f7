// The address says what the app shows: #tab=ID, or #run=NAME. So a reload, Back and a copied link all work.

window.address = {
  // Since the address last changed.
  visitorHasActed: false,

  part: (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "",

  // `ids` are those of all tabs.
  tab(ids) {
    if (this.part("run")) return "runs";
    return ids.includes(this.part("tab")) ? this.part("tab") : ids[0];
  },

  // Gradio also reports a tab that it has opened by itself, such as the first one while the page loads.
  onTabOpened(id, ids) {
    if (this.visitorHasActed && this.tab(ids) !== id) this.go(`tab=${id}`);
  },

  go(hash) {
    if (hash) location.hash = hash;
  },
};

for (const event of ["click", "keydown"]) addEventListener(event, () => (address.visitorHasActed = true), true);
addEventListener("hashchange", () => (address.visitorHasActed = false));
