// Where the page is served, it follows the results. Its tab and filters are in the URL, so a reload keeps them.

setInterval(async () => {
  if (document.hidden || !innerWidth) return;
  const answer = await fetch("version").catch(() => null);
  if (answer?.ok && (await answer.text()) !== DATA.results) location.reload();
}, 5000);
