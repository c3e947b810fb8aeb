"""Run the command line as `python -m jaxftrl`."""

from jaxftrl.cli import main

main(prog_name="jaxftrl")
