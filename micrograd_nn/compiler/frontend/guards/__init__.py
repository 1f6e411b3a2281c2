"""When a trace is out of date, and what cannot be traced at all.

monitor    follows the lines that run, and reads their `bytecode` for names
reach      finds all that those names lead to
allowlist  says what a guard can vouch for
guard      remembers what was read, and notices when one of those `places` has changed
shadows    stand in for `max`, `math.sqrt` and `isinstance` while those lines run
"""
