// Has the site's service worker keep a copy of it. A sealed site runs this first, so it imports nothing.

/** Settles when the copying has ended. Fails in another site's page, and without service workers. */
export async function keepOffline() {
  const name = document.querySelector("meta[name=mobpack-offline]")?.getAttribute("content");
  const script = new URL(`../../${name}`, import.meta.url).href;
  if (!name || new URL(name, location.href).href !== script) throw new Error("this is not the site's own page");
  const { active, installing } = await navigator.serviceWorker.register(script, { updateViaCache: "none" });
  if (!installing) active?.postMessage("fill");
  while (installing?.state === "installing") await new Promise((changed) => (installing.onstatechange = changed));
}
