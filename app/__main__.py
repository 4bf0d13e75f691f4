"""`python -m hordegrid`."""

from hordegrid.cli import main

main()
