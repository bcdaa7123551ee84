"""The algorithms, one folder each, and the maths they share."""
