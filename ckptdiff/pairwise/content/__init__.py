"""`diff --match content`: where each tensor of B comes from, whatever it is called. Read `matching.py` first."""
