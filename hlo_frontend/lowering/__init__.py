"""The two conversions out of HLO, and their rules, by family of op."""
