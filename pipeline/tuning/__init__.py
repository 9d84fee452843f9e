"""Finding a better judge on half of the human labels."""
