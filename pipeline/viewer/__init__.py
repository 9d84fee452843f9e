"""Finding and reading rows: in `report.html`, which holds the most useful ones, and in `view`, which has them all."""
