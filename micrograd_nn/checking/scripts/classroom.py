"""Check many files at once, and write the results for a spreadsheet or for Gradescope."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from multiprocessing.pool import ThreadPool
from pathlib import Path

from tqdm import tqdm

from ...derivation.text import printable
from ..report import Report
from . import SUFFIXES, check_script

_SKIPPED = (".", "__pycache__", "__MACOSX", "site-packages", "venv")


def find_files(paths: Iterable[str]) -> list[Path]:
    """Each file, and the scripts and notebooks in each folder, but not hidden copies of them."""
    found: list[Path] = []
    for path in map(Path, paths):
        inside = sorted(path.rglob("*")) if path.is_dir() else [path]
        files = [
            file
            for file in inside
            if file.suffix.lower() in SUFFIXES
            and file.is_file()
            and not any(part.startswith(_SKIPPED) for part in file.relative_to(path).parts)
        ]
        if not files:
            what = "is no .py or .ipynb file, and holds none" if path.exists() else "does not exist"
            raise ValueError(f"{path} {what}")
        found += files
    return list(dict.fromkeys(found))


def check_all(files: list[Path], timeout: float) -> dict[Path, Report]:
    with ThreadPool() as pool:  # which, unlike an executor, does not wait after Ctrl-C
        reports = pool.imap(lambda file: check_script(file, timeout), files)
        bar = tqdm(reports, total=len(files), unit="file", leave=False, disable=len(files) < 2)
        return dict(zip(files, list(bar), strict=True))


def summary(reports: Mapping[Path, Report]) -> str:
    if len(reports) == 1:
        return str(*reports.values())
    counts = Counter(report.verdict for report in reports.values())
    total = ", ".join(f"{counts[x]} {x}" for x in ("right", "wrong", "inconclusive"))
    parts = [f"== {printable(str(file))}\n{report}" for file, report in reports.items()]
    return "\n\n".join([*parts, f"{len(reports)} files: {total}."])


def write_csv(reports: Mapping[Path, Report], path: str) -> None:
    # The byte order mark tells Excel that this is UTF-8.
    with open(path, "w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "verdict", "score", "first_wrong", "report"])
        for name, report in reports.items():
            row = [
                str(name),
                report.verdict,
                f"{report.score:.4g}",
                report.first_wrong or "",
                report.text,
            ]
            writer.writerow(map(_as_text, row))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_json(reports: Mapping[Path, Report], path: str) -> None:
    """Gradescope's results.json, with a test for each file."""
    tests = [
        {
            "name": str(name),
            "score": report.score,
            "max_score": 1,
            "status": "passed" if report.ok else "failed",
            "output": report.text,
            "output_format": "text",
            "extra_data": {"verdict": report.verdict},
        }
        for name, report in reports.items()
    ]
    Path(path).write_text(json.dumps({"tests": tests}, indent=2), "utf-8")
