// Gradio says nothing when a request is refused or lost, so a button would seem to do nothing.

(() => {
  const ask = window.fetch.bind(window);

  function say(words, link) {
    document.getElementById("offline")?.remove();
    if (!words) return;
    const banner = Object.assign(document.createElement("p"), { id: "offline", role: "alert" });
    banner.append(words, " ", Object.assign(document.createElement("a"), { href: "./", textContent: link }));
    document.body.prepend(banner);
  }

  window.fetch = async (request, options) => {
    if (!/^runs\?|\/run\/predict/.test(request.url ?? request)) return ask(request, options);
    const answer = await ask(request, options).catch((error) => error);
    if (answer.name === "AbortError") throw answer;
    if (answer.status === 401) say("You are logged out, so nothing here works. The form keeps what you typed.", "Log in again");
    else if (answer instanceof Error || answer.status >= 502) say("The server does not answer.", "Try again");
    else say("");
    if (answer instanceof Error) throw answer;
    return answer;
  };
})();
