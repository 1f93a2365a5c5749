// Keeps one history entry for each visit to a page, so that Back returns to the page as the user left it.
// Streamlit adds an entry whenever the server changes a URL parameter, and a page switch changes them all
// before it changes the path: Back would open the previous page with the next page's parameters.
if (!Object.hasOwn(history, "pushState")) {
  let departureUrl = location.href; // the URL at the user's last action, which may start a page switch
  for (const type of ["click", "keydown", "popstate"]) {
    addEventListener(type, () => (departureUrl = location.href), true);
  }
  history.pushState = (state, title, url) => {
    if (new URL(url, location.href).pathname === location.pathname) {
      history.replaceState(state, title, url);
      return;
    }
    history.replaceState(state, title, departureUrl);
    History.prototype.pushState.call(history, state, title, url);
    departureUrl = location.href;
  };
}
