"""The rules that write each `Derived` op with simpler ones."""

from conversion.rewrite.rules import RuleSet

decompositions = RuleSet()
"""A package that defines a derived op adds its rule here, so the engines need not know the op."""
