"""Infrastructure: arrays, compilation, threads, signals, temporary directories and quoting."""
