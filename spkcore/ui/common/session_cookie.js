// Stores the session's secret in the cookie. Tabs that open at once on a first visit are each given a secret:
// the first one stored is kept, and the other tabs reload to use it.
function storeSessionSecret(cookieName, secret, maxAgeSeconds) {
  const readSecret = () => document.cookie.match(`(?:^|; )${cookieName}=([0-9a-f]{64})(?:;|$)`)?.[1] ?? secret;
  const reloadOnConflict = () => {
    // Each stored secret causes one reload at most, in case a proxy withholds cookies from the server.
    if (readSecret() !== secret && sessionStorage.getItem(cookieName) !== readSecret().slice(0, 8)) {
      sessionStorage.setItem(cookieName, readSecret().slice(0, 8));
      location.reload();
    }
  };
  if (readSecret() === secret) {
    const secureAttribute = location.protocol === "https:" ? "; secure" : "";
    document.cookie = `${cookieName}=${secret}; max-age=${maxAgeSeconds}; path=/; samesite=strict${secureAttribute}`;
  }
  reloadOnConflict();
  setTimeout(reloadOnConflict, 1000); // two tabs can both read before either writes
}
