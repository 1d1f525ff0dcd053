"""The kernel for operations on one row's numbers. Missing gives missing, unless the name says otherwise."""

# ruff: noqa: E701
# Two tables of cases, which read best at one line each.

import math
from enum import IntEnum, auto

import numpy as np

from knockon.engine.arrays import Floats
from knockon.engine.kernels import kernel
from knockon.pmml.running.interpreter import StepData, step_kernel


class Op(IntEnum):
    # Of two or more numbers, folded from the left.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    MODULO = auto()
    ATAN2 = auto()
    HYPOT = auto()
    MIN = auto()
    MAX = auto()
    EQUAL = auto()
    LESS = auto()
    ONLY_IF = auto()  # the first, or missing where the second is 0
    FIRST_KNOWN = auto()
    MIN_KNOWN = auto()
    MAX_KNOWN = auto()
    # Of one number.
    IS_MISSING = auto()
    SINGLE = auto()  # rounds to 32 bits
    ABS = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNCATE = auto()
    RINT = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LN = auto()
    LN1P = auto()
    LOG10 = auto()
    LOGISTIC = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    ERF = auto()
    NORMAL_CDF = auto()


# fmt: off
@kernel(forceinline=True)
def _of_two(op: int, left: float, right: float) -> float:
    if op == Op.FIRST_KNOWN: return right if left != left else left
    if op == Op.MIN_KNOWN: return right if (left != left) | (right < left) else left
    if op == Op.MAX_KNOWN: return right if (left != left) | (right > left) else left
    if op == Op.ADD: return left + right
    if op == Op.SUBTRACT: return left - right
    if op == Op.MULTIPLY: return left * right
    if op == Op.DIVIDE: return left / right
    if left != left or right != right: return math.nan
    if op == Op.POWER: return left * left if right == 2 else math.pow(left, right)
    if op == Op.MODULO: return left % right
    if op == Op.ATAN2: return math.atan2(left, right)
    if op == Op.HYPOT: return math.hypot(left, right)
    if op == Op.MIN: return min(left, right)
    if op == Op.MAX: return max(left, right)
    if op == Op.ONLY_IF: return left if right != 0 else math.nan
    if op == Op.EQUAL: return 1.0 if left == right else 0.0
    return 1.0 if left < right else 0.0


@kernel(forceinline=True)
def _of_one(op: int, number: float) -> float:
    if op == Op.IS_MISSING: return 1.0 if number != number else 0.0
    if op == Op.SINGLE: return np.float64(np.float32(number))
    if op == Op.ABS: return abs(number)
    if op == Op.FLOOR: return float(np.floor(number))
    if op == Op.CEIL: return float(np.ceil(number))
    if op == Op.TRUNCATE: return float(np.trunc(number))
    if op == Op.RINT: return float(np.rint(number))
    if op == Op.SQRT: return math.sqrt(number)
    if op == Op.EXP: return math.exp(number)
    if op == Op.EXPM1: return math.expm1(number)
    if op == Op.LN: return math.log(number)
    if op == Op.LN1P: return math.log1p(number)
    if op == Op.LOG10: return math.log10(number)
    if op == Op.LOGISTIC: return 1 / (1 + math.exp(-number))
    if op == Op.SIN: return math.sin(number)
    if op == Op.COS: return math.cos(number)
    if op == Op.TAN: return math.tan(number)
    if op == Op.ASIN: return math.asin(number)
    if op == Op.ACOS: return math.acos(number)
    if op == Op.ATAN: return math.atan(number)
    if op == Op.SINH: return math.sinh(number)
    if op == Op.COSH: return math.cosh(number)
    if op == Op.TANH: return math.tanh(number)
    if op == Op.ERF: return math.erf(number)
    return math.erfc(-number / math.sqrt(2)) / 2
# fmt: on


@step_kernel
def calculate(frame: Floats, step: StepData) -> None:
    """integers: the operation."""
    op, left, result = step.integers[0], frame[step.inputs[0]], frame[step.outputs[0]]
    if op >= Op.IS_MISSING:
        for row in range(len(result)):
            result[row] = _of_one(op, left[row])
    for slot in step.inputs[1:]:
        right = frame[slot]
        for row in range(len(result)):
            result[row] = _of_two(op, left[row], right[row])
        left = result


@step_kernel
def sum_known(frame: Floats, step: StepData) -> None:
    """numbers: each input's factor. outputs: the sum of the products that are not missing, and how many."""
    sums, counts = frame[step.outputs[0]], frame[step.outputs[1]]
    sums[:] = -0.0  # A sum of nothing but -0 is -0.
    counts[:] = 0
    for index in range(len(step.inputs)):
        values, factor = frame[step.inputs[index]], step.numbers[index]
        for row in range(len(sums)):
            term = values[row] * factor
            counts[row] += term == term
            sums[row] += term if term == term else 0.0
    for row in range(len(sums)):
        sums[row] = sums[row] if counts[row] else math.nan
