"""The StableHLO and CHLO ops, by family. MHLO is read as a renaming of StableHLO."""
