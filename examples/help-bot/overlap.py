"""A judge with no model in it, of the kind that a team writes first."""

import re


def grade(context, response):
    """Call an answer grounded if the passage has at least two thirds of its longer words."""
    passage = " ".join(context).lower()
    words = re.findall(r"\w{4,}|\d+", response.lower())
    shared = [word for word in words if word in passage]
    return "grounded" if len(shared) >= 2 / 3 * len(words) else "ungrounded"
