"""Files to tables, and formulas to designs: the only place that knows either."""
