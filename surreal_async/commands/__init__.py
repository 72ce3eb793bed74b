"""One module for each command. They import little at the top, so that `--help` is quick."""
