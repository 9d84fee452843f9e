"""Turns what an earlier release stored into today's form, as it is opened. No other module knows of old formats."""
