"""Put the console in a site.

What the folder `mobpack_templates/console/` must hold, and what it can count on:

- All of it but `libraries.json` is copied as it is to `static/console-HASH/`. `console.js` is an
  ES module that defines `<mob-console>`. It finds its own files through `import.meta.url`. The
  site's root is `../../`. Scripts end in `.js`, since some hosts call `.mjs` plain text.
- `libraries.json` lists npm packages. `files` maps a name under `vendor/` to a path in the
  package. Each package's licence file goes into the site's `licenses.txt`.

      [{"name": "marked", "version": "1.2.3", "integrity": "sha512-...",
        "files": {"marked.js": "lib/marked.esm.js"}}]

- `vendor/json.js` is the runtime's own `json.js`, which keeps every digit of an integer.
- The policy of the page allows scripts, styles and fonts from the site only, and images also from
  `data:` and `blob:`. So no inline script, `<style>` or `style` attribute, and no `eval`;
  `<link>`, adopted style sheets and `element.style` work.
- The page starts the runtime first, and imports `console.js` meanwhile. It sets two properties of
  the element, perhaps before the element is upgraded: `mob`, a `Mob` or a promise of one (see
  `mobpack_runtime/browser/js/mobpack.d.ts`), and `progress`, again at each step of the start. The
  element's children are a shell to paint until then, which the console hides when it draws. With
  the attribute `outline` (see `outline.py`) it draws the form without waiting for `mob`.
- An element that is given no `mob` calls `loadMob` of `../../mobpack.js` itself.
- The console shows why `mob` was rejected or `mob.closed` resolved, offers to resume interrupted
  runs, and keeps keys if the visitor asks. The page, above the element, speaks only of what keeps
  the console from starting: a file or plain HTTP address, scripts that fail, a refused store.
"""

import posixpath
import re
from importlib import resources
from pathlib import Path

import msgspec

from mobpack.web.cache import Files, read_folder, using_cache
from mobpack.web.downloads import Downloads, Package

_STATIC_IMPORT = re.compile(rb'(?:^|;)import ?(?:[^"(;]*from ?)?"(\.[^"]+)"', re.MULTILINE)


def console_files(downloads: Downloads) -> tuple[Files, list[tuple[Package, Files]]]:
    """The console's folder, and the whole of each library that it draws on."""
    files = read_folder(Path(str(resources.files("mobpack_templates") / "console")))
    packages = msgspec.json.decode(files.pop("libraries.json"), type=list[Package])
    with using_cache():
        libraries = list(zip(packages, downloads.npm_all(packages), strict=True))
    for package, content in libraries:
        files |= {f"vendor/{name}": content[path] for name, path in package.files.items()}
    files["vendor/json.js"] = (
        resources.files("mobpack_runtime.browser") / "js/json.js"
    ).read_bytes()
    return files, libraries


def first_screen(files: Files) -> list[str]:
    """`console.js` and all that it imports at once, which a page asks for side by side."""
    needed = ["console.js"]
    for name in needed:
        for path in _STATIC_IMPORT.findall(files[name]):
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), path.decode()))
            if imported not in needed:
                needed.append(imported)
    return needed
