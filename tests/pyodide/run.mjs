// Run pytest in Pyodide: node run.mjs FOLDER [pytest's arguments]. `make test-pyodide` fills the
// folder with npm's pyodide, and its `site` with the Python packages.
import { createRequire } from "node:module";
import { resolve } from "node:path";

const [folder, ...options] = process.argv.slice(2);
const { loadPyodide } = createRequire(resolve(folder, "package.json"))("pyodide");
const pyodide = await loadPyodide();
pyodide.mountNodeFS("/site-packages", resolve(folder, "site"));
pyodide.mountNodeFS("/project", process.cwd());
process.exitCode = pyodide.runPython(`
import os, sys
sys.dont_write_bytecode = True
sys.path[:0] = ["/project", "/site-packages"]
os.chdir("/project")
import pytest
int(pytest.main(${JSON.stringify(options)}))
`);
