"""Reading what a judge concluded out of its free text.

A wrong label is far worse than none, so an ambiguous reply stays unlabelled.
"""

from pipeline.judges.replies.parsing import after_thinking, explanation
from pipeline.judges.replies.reader import Reader

__all__ = ["Reader", "after_thinking", "explanation"]
