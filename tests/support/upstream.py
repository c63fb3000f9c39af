"""Evaluates upstream kernels one work-item at a time, sharing nothing with the compiler."""

import operator

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i1

FLOATS = {"f32": np.float32, "f16": np.float16}


def width(value):
    return 1 if value.type == i1 else 32


def signed(bits, size=32):
    return bits - (bits >> size - 1 << size)


def _truncating(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _ordered(pick, keeps_nan):
    def function(a, b):
        if np.isnan(a) or np.isnan(b):
            return a + b if keeps_nan else b if np.isnan(a) else a
        return pick(a, b, key=lambda x: (x, not np.signbit(x)))

    return function


UNSIGNED = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul, "andi": operator.and_,
    "ori": operator.or_, "xori": operator.xor, "minui": min, "maxui": max, "shli": operator.lshift,
    "shrui": operator.rshift, "divui": operator.floordiv, "remui": operator.mod,
    "ceildivui": lambda a, b: -(-a // b), "extui": int, "trunci": int,
}  # fmt: skip
SIGNED = {
    "minsi": min, "maxsi": max, "shrsi": operator.rshift, "divsi": _truncating,
    "remsi": lambda a, b: a - b * _truncating(a, b), "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b), "absi": abs, "extsi": int, "index_cast": int,
}  # fmt: skip
FLOAT = {
    "addf": operator.add, "subf": operator.sub, "mulf": operator.mul, "divf": operator.truediv,
    "negf": operator.neg, "absf": abs, "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc,
    "roundeven": np.rint, "copysign": np.copysign, "extf": float, "truncf": float,
    "minimumf": _ordered(min, True), "maximumf": _ordered(max, True),
    "minnumf": _ordered(min, False), "maxnumf": _ordered(max, False),
}  # fmt: skip


def _compare_integers(op, a, b):
    name = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    if name[0] == "s":
        a, b = signed(a, width(op.lhs)), signed(b, width(op.lhs))
    return getattr(operator, name[-2:])(a, b)


def _compare_floats(op, a, b):
    name = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    if name in ("true", "false"):
        return name == "true"
    if np.isnan(a) or np.isnan(b):
        return name[0] == "u"
    return name == "ord" if name in ("ord", "uno") else getattr(operator, name[1:])(a, b)


class WorkItem:
    """Integers are held without a sign, floats as NumPy scalars and memrefs as arrays."""

    def __init__(self, thread):
        self.thread = thread
        self.values = {}

    def run(self, region, args=()):
        if not region.blocks:
            return []
        self.values.update(zip(region.block.args, args, strict=True))
        for op in region.block.ops:
            operands = [self.values[operand] for operand in op.operands]
            if op.name in ("scf.yield", "scf.condition", "func.return"):
                return operands
            results = self._control(op, operands) if op.regions else [self._compute(op, operands)]
            for result, value in zip(op.results, results, strict=False):
                self.values[result] = self._typed(result, value)
        return []

    @staticmethod
    def _typed(result, value):
        if isinstance(value, np.ndarray):
            return value
        kind = FLOATS.get(result.type.name)
        return kind(value) if kind else int(value) % (1 << width(result))

    def _control(self, op, operands):
        if op.name == "scf.if":
            return self.run(op.regions[0 if operands[0] else 1])
        if op.name == "scf.for":
            values = operands[3:]
            for counter in range(*map(signed, operands[:3])):
                values = self.run(op.body, [counter % 2**32, *values])
            return values
        while (tested := self.run(op.before_region, operands))[0]:
            operands = self.run(op.after_region, tested[1:])
        return tested[1:]

    def _compute(self, op, args):
        name = op.name.partition(".")[2]
        if name in UNSIGNED or name in FLOAT:
            return (UNSIGNED | FLOAT)[name](*args)
        if name in SIGNED:
            return SIGNED[name](*(signed(arg, width(op.operands[0])) for arg in args))
        match name:
            case "constant":
                return op.value.value.data
            case "thread_id":
                return self.thread
            case "cmpi" | "cmpf":
                return (_compare_integers if name == "cmpi" else _compare_floats)(op, *args)
            case "select":
                return args[1] if args[0] else args[2]
            case "sitofp":
                return float(signed(args[0], width(op.operands[0])))
            case "uitofp" | "fptosi" | "fptoui":
                return float(args[0])
            case "bitcast":
                return np.uint32(args[0]).view(np.float32)
            case "alloc":
                return np.zeros(op.memref.type.get_shape(), np.uint32)
            case "load":
                return args[0][tuple(args[1:])]
            case "store":
                args[1][tuple(args[2:])] = args[0]
                return None
        raise NotImplementedError(op.name)


def evaluate(function, threads, args):
    """Runs one workgroup, whose work-items must not share data. Integer buffers are uint32."""
    with np.errstate(all="ignore"):
        for thread in range(threads):
            WorkItem(thread).run(function.body, args)
