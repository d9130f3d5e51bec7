"""Brings any HLO module into one form: no calls, composites, tuples or sharding."""
