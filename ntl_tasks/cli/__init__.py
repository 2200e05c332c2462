"""The ntl command. Commands import their dependencies when they run, so that --help starts quickly."""
