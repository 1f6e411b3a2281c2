"""The command line: `python -m micrograd_nn check PATH...`."""

import argparse
import sys

from .checking.scripts import SUFFIXES, classroom


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m micrograd_nn")
    check = parser.add_subparsers(dest="command", required=True).add_parser(
        "check",
        help="check the backpropagation of scripts and notebooks",
        description="Run each file until it trains, and judge its updates. This is no sandbox.",
        epilog="The exit status is 0 if all are right, 1 if any is wrong, and otherwise 2.",
    )
    check.add_argument("paths", nargs="+", metavar="PATH", help="a .py or .ipynb file, or a folder")
    check.add_argument("--csv", metavar="FILE", help="write a row for each file")
    check.add_argument("--json", metavar="FILE", help="write results for Gradescope")
    check.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each file")
    options = parser.parse_args(arguments)
    for file in filter(None, (options.csv, options.json)):
        if file.lower().endswith(SUFFIXES):
            check.error(f"the results would overwrite {file}; give a name such as results.csv")
    try:
        reports = classroom.check_all(classroom.find_files(options.paths), options.timeout)
        print(classroom.summary(reports))
        if options.csv:
            classroom.write_csv(reports, options.csv)
        if options.json:
            classroom.write_json(reports, options.json)
    except (ValueError, OSError) as error:
        check.error(str(error))
    verdicts = {report.verdict for report in reports.values()}
    return 1 if "wrong" in verdicts else 2 if "inconclusive" in verdicts else 0


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main())
