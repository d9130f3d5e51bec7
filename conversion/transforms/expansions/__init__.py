"""`linalg_ext` ops as loops. Each is written once, for tensors and for memrefs."""

from conversion.dialects import linalg_ext as ext
from conversion.rewrite.rules import RuleSet
from conversion.transforms.expansions.scan import scan
from conversion.transforms.expansions.scatter import scatter
from conversion.transforms.expansions.sort import merge_sort
from conversion.transforms.expansions.top_k import top_k

expansions = RuleSet()
expansions.rule(ext.Sort)(merge_sort)
expansions.rule(ext.TopK)(top_k)
expansions.rule(ext.Scan)(scan)
expansions.rule(ext.Scatter)(scatter)
