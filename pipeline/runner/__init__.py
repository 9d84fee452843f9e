"""A run: its config, its tasks, the stages that they pass through, and its directory."""
