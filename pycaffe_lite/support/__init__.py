"""What every other package may use: the log, paths, ranks and seeds."""
