"""onnxscript's graph optimiser, with single passes left out."""

from collections.abc import Collection

import onnx_ir
from onnx_ir.passes import common
from onnxscript import optimizer, rewriter


def optimize(model: onnx_ir.Model, disabled: Collection[str]) -> None:
    """Optimises in place. With no pass disabled, the result is the dynamo exporter's own."""
    if not disabled:
        optimizer.optimize(model)
        return
    simplifying = [
        ("fold_constants", lambda model: optimizer.fold_constants(model, onnx_shape_inference=True)),
        ("rewrite", rewriter.rewrite),
        ("remove_unused", optimizer.remove_unused_nodes),
    ]
    tidying = [
        ("lift_constants", common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)),
        ("lift_constants", common.LiftSubgraphInitializersToMainGraphPass()),
        ("deduplicate_weights", common.DeduplicateInitializersPass()),
        ("common_subexpressions", common.CommonSubexpressionEliminationPass()),
    ]
    for name, apply in [("inline", common.InlinePass()), *simplifying, *simplifying, *tidying]:
        if name not in disabled:
            apply(model)
    onnx_ir.passes.Sequential(common.OutputFixPass(), common.NameFixPass())(model)
