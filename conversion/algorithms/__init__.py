"""`linalg_ext` ops as loops. Each is written once, for tensors and for memrefs."""

from conversion.algorithms.factorizations import ALGORITHMS, factorize
from conversion.algorithms.scan import scan
from conversion.algorithms.scatter import scatter
from conversion.algorithms.sort import merge_sort
from conversion.algorithms.top_k import top_k
from conversion.dialects import linalg_ext as ext
from conversion.rewrite.rules import RuleSet

expansions = RuleSet()
expansions.rule(ext.Sort)(merge_sort)
expansions.rule(ext.TopK)(top_k)
expansions.rule(ext.Scan)(scan)
expansions.rule(ext.Scatter)(scatter)
expansions.rule(*ALGORITHMS)(factorize)
