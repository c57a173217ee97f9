"""`python -m search` is the `qasearch` command."""

from search.cli import main

main()
