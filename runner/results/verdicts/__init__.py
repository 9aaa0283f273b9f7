"""From a table to a verdict: which rows can be compared, which is best, and what got slower."""
