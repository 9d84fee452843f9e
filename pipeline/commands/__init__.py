"""One module for each command, or for a few related ones. The public function is the command."""
