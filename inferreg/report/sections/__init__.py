"""The sections after the summary. Each is a function from `Results` to a `Section`."""
