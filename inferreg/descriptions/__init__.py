"""What the page says of each kind of fit: see `report.description`."""
