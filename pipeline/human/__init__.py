"""Human labels: drawing rows, collecting labels on a page or in a sheet, and keeping them in the record."""
