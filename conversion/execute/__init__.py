"""The two engines that run linalg-level IR, and what they share."""
