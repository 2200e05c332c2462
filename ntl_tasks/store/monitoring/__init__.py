"""What the checks, `ntl status` and the page read: input statistics, check results, step timings and metrics."""
