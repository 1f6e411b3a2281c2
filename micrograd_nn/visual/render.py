"""Turn DOT into SVG, PNG or PDF: with `dot` if it is on the PATH, else with pygraphviz's copy.

Either runs as a child process, so that Graphviz's chatter never reaches the terminal.
"""

import os
import re
import shutil
import subprocess
import sys
from html import escape
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

_BUNDLED = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""
_FONTS = """<fontconfig>
  <include ignore_missing="yes">{system}</include>
  <dir>{ours}</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <alias><family>Arial</family><default><family>DejaVu Sans</family></default></alias>
</fontconfig>"""


def render(source: str, format: str) -> bytes:
    """The picture's bytes, from the first Graphviz that works."""
    if sys.platform in ("emscripten", "wasi"):
        raise RuntimeError(
            "drawing needs Graphviz, which cannot run on Pyodide. draw(root).source and "
            '.save("graph.dot") still work: open their text in any Graphviz viewer'
        )
    dot = shutil.which("dot")
    problems = [] if dot else ["dot: not on the PATH"]
    commands = {"dot": [dot, f"-T{format}"]} if dot else {}
    commands["pygraphviz"] = [sys.executable, "-P", "-c", _BUNDLED, format]
    with TemporaryDirectory() as folder:
        for name, command in commands.items():
            environment = _with_fonts(Path(folder)) if name == "pygraphviz" else None
            try:
                done = subprocess.run(
                    command, input=source.encode(), capture_output=True, env=environment
                )
            except OSError as error:
                problems.append(f"{name}: {error}")
                continue
            if done.returncode == 0 and done.stdout:
                return done.stdout
            said = done.stderr.decode(errors="replace").strip().splitlines()
            problems.append(f"{name}: {said[-1] if said else f'exit status {done.returncode}'}")
    # pip cannot help: it has installed pygraphviz wherever that has a wheel, and the wheel
    # leans on glib and X11 libraries, which a slim image lacks and Graphviz's package brings.
    advice = "Repair or reinstall" if dot else "Install"
    raise RuntimeError(
        f"drawing needs Graphviz, and none works here ({'; '.join(problems)}). "
        f"{advice} your system's Graphviz: `apt install graphviz`, `apk add graphviz`, "
        "`brew install graphviz` or `winget install graphviz`. Saving as .dot works without it"
    )


def _with_fonts(folder: Path) -> dict[str, str] | None:
    """Offer matplotlib's fonts too: a Linux with none would draw each letter as a box."""
    matplotlib = find_spec("matplotlib")
    if sys.platform != "linux" or not matplotlib or not matplotlib.origin:
        return None
    ours = Path(matplotlib.origin).with_name("mpl-data") / "fonts" / "ttf"
    system = os.environ.get("FONTCONFIG_FILE", "/etc/fonts/fonts.conf")
    config = folder / "fonts.conf"
    config.write_text(_FONTS.format(system=escape(system), ours=escape(str(ours))), "utf-8")
    return {**os.environ, "FONTCONFIG_FILE": str(config)}


def inline_svg(source: str) -> str:
    """An <svg> element that takes the width that it is given, up to its own.

    It must state no size, since JupyterLab puts it in an <img> and crops what does not fit.
    """
    svg = "<svg" + render(source, "svg").decode().partition("<svg")[2]
    return re.sub(r'width="(\S+)" height="\S+"', r'style="max-width:\1"', svg, count=1)
