"""Findings in words, charts, the HTML page and table exports. It reads only `results`."""
