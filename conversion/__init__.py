"""The compiler framework: IR, syntax, rewriting, passes and engines. It knows nothing of HLO."""

from conversion import on_demand

on_demand.ALL_DIALECTS.module_name = "conversion.catalogue.dialects"
on_demand.ALL_PASSES.module_name = "conversion.catalogue.passes"
on_demand.PRINTER.module_name = "conversion.syntax.printer"
