"""From cells to numbers, dates and labels, settled over a whole column."""
