"""A map's signature as the CUDA class that ``kernels/maps.cuh`` describes."""

from gmat.graph.instructions import Kind
from gmat.graph.signature import Signature, Slot

_TYPES = {
    "float32": "float",
    "float64": "double",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
}
# Any other primitive is a function of its own name.
_SPELLINGS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "abs": "fabs({})",
    "power": "pow({}, {})",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "where": "{} != 0 ? {} : {}",
}
_REDUCTIONS = {
    "row_sum": ("0", "{} + {}"),
    "row_max": ("__int_as_float(0xff800000)", "maximum({}, {})"),
}
_PLACE = "row * w[0] + column"


def _load(slot: Slot) -> str:
    kind, w = _TYPES[slot.dtype], slot.word
    return {
        Kind.ELEMENT: f"read<{kind}, WIDTH>(w[{w}], {_PLACE})",
        Kind.ROW: f"fill<{kind}, WIDTH>(pointer<{kind}>(w[{w}])[row])",
        Kind.COLUMN: f"read<{kind}, WIDTH>(w[{w}], column)",
        Kind.SCALAR: f"fill<{kind}, WIDTH>(*pointer<{kind}>(w[{w}]))",
        Kind.GATHERED: f"gather<{kind}, WIDTH>(w + {w}, row, w[0], column)",
        Kind.NOISE: f"uniform<WIDTH>(w + {w}, {_PLACE})",
        Kind.COLUMN_INDEX: "count_from<WIDTH>(column)",
        Kind.CONSTANT: f"fill<real, WIDTH>(constant(w[{w}], real()))",
        Kind.PRODUCT: "fill<real, WIDTH>(0)",
    }[slot.kind]


def _steps(signature: Signature, wanted: list[int], lane: str) -> list[str]:
    lines = []
    for i in signature.formula.loop_body(wanted):
        op, *arguments = signature.formula.steps[i]
        if op == "input":
            is_product = signature.operands[arguments[0]].kind == Kind.PRODUCT
            code = f"{'product' if is_product else f'in.x{arguments[0]}'}.at[{lane}]"
        elif op == "constant":
            code = str(int(arguments[0]))  # 0 or 1: the others are operands
        else:
            spelling = _SPELLINGS.get(op, f"{op}({', '.join(['{}'] * len(arguments))})")
            code = spelling.format(*(f"v{a}" for a in arguments))
        lines.append(f"const real v{i} = {code};")
    return lines


def _finish(signature: Signature) -> list[str]:
    outputs = list(zip(signature.outputs, signature.formula.outputs, strict=True))
    return [
        "static INLINE void finish(const word *w, word row, word column, const Inputs &in,",
        "                          Pack<real, WIDTH> product) {",
        *(f"Pack<{_TYPES[slot.dtype]}, WIDTH> y{slot.word};" for slot, _ in outputs),
        "#pragma unroll",
        "for (int i = 0; i < WIDTH; i++) {",
        *_steps(signature, list(signature.formula.outputs), "i"),
        *(f"y{slot.word}.at[i] = v{step};" for slot, step in outputs),
        "}",
        *(f"write(w[{slot.word}], {_PLACE}, y{slot.word});" for slot, _ in outputs),
        "}",
    ]


def _whole_row(signature: Signature) -> list[str]:
    def along_row(wanted: list[int], uses: list[str]) -> list[str]:
        return [
            "#pragma unroll 1",
            "for (word column = lane; column < w[0]; column += WARP) {",
            # The first column of each lane stays in registers, and is all there is of a short row.
            "const Inputs in = column < WARP ? first : load(w, row, column);",
            *_steps(signature, wanted, "0"),
            *uses,
            "}",
        ]

    lines = [
        "static INLINE void whole_row(const word *w, word row, int lane) {",
        "const Inputs first = load(w, row, lane < w[0] ? lane : 0);",
    ]
    for i in signature.formula.reductions:
        op, argument = signature.formula.steps[i]
        neutral, combine = _REDUCTIONS[op]
        lines += [
            f"real v{i} = {neutral};",
            *along_row([argument], [f"v{i} = {combine.format(f'v{i}', f'v{argument}')};"]),
            f"v{i} = {op}(v{i});",
        ]
    stores = []
    for slot, step in zip(signature.outputs, signature.formula.outputs, strict=True):
        target = f"pointer<{_TYPES[slot.dtype]}>(w[{slot.word}])"
        place = (
            f"if (column == 0) {target}[row]" if slot.kind == Kind.ROW else f"{target}[{_PLACE}]"
        )
        stores.append(f"{place} = v{step};")
    return [*lines, *along_row(list(signature.formula.outputs), stores), "}"]


def map_class(name: str, signature: Signature, width: int) -> str:
    operands = range(len(signature.operands))
    return "\n".join(
        [
            f"struct {name} {{",
            f"typedef {_TYPES[signature.dtype]} real;",
            f"static constexpr int WIDTH = {width};",
            f"struct Inputs {{ {' '.join(f'Pack<real, WIDTH> x{i};' for i in operands)} }};",
            "static INLINE Inputs load(const word *w, word row, word column) {",
            "return {",
            *(f"convert<real>({_load(slot)})," for slot in signature.operands),
            "}; }",
            *(_whole_row if signature.formula.reductions else _finish)(signature),
            "};",
        ]
    )
