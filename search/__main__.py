"""`python -m search` is the `qasearch` command."""

from search.cli.main import main

main()
