"""Seeded random kernels with divergence, loops and memory, for checking that a pass keeps results.

    before = outputs(random_kernel(seed))
    assert_array_equal(outputs(after(random_kernel(seed), "peephole")), before)

A kernel reads no register before writing it, has no race, and has only the waits that it needs.
"""

import random

import numpy as np

import stofu

BLOCK = 64
_ROW = 256  # bytes of output for each work-item
_LDS_ROW = 32
_MOST_DEPTH = 3
_CONSTANTS = [
    "0",
    "1",
    "2",
    "4",
    "7",
    "-1",
    "64",
    "0x100",
    "0x1234",
    "0xffff8000",
    "0x3f800000",
    "0x12345678",
]
_BINARY = [
    "v_add_nc_u32", "v_add_nc_u32", "v_sub_nc_u32", "v_xor_b32", "v_and_b32", "v_or_b32", "v_lshlrev_b32",
    "v_lshrrev_b32", "v_mul_lo_u32", "v_mul_u32_u24", "v_min_u32", "v_max_i32", "v_add_f32", "v_mul_f32",
    "v_fmac_f32", "v_add_nc_u32<e64>",
]  # fmt: skip
_SCALAR = [
    "s_add_co_i32",
    "s_add_co_u32",
    "s_add_co_ci_u32",
    "s_xor_b32",
    "s_lshl_b32",
    "s_mul_i32",
    "s_cselect_b32",
]


_LOGIC = ["and", "or", "xor", "nand", "nor", "xnor", "and_not1", "or_not1"]
_EXEC_LOGIC = [f"{name}_saveexec" for name in (*_LOGIC, "and_not0", "or_not0")] + ["and_not1_wrexec"]


def random_kernel(seed, size=60, *, virtual=False, wave_size=32, vgprs=16, waits=True):
    """A kernel of about `2 * size` instructions, whose data is in `vgprs` registers (16 or more)."""
    module = stofu.loads(_Writer(random.Random(seed), virtual, wave_size, vgprs).kernel(size))
    if waits:
        stofu.run_passes(module, "insert-waits,fix-hazards")
    return module


def outputs(module, **options):
    """What the kernel stores. Virtual registers become the physical ones of the same number, in a copy."""
    if "vv" in (text := str(module)):
        module = stofu.loads(text)
        stofu.run_passes(module, "remap{vgpr-offset=0 sgpr-offset=0}")
    source = np.random.default_rng(0).integers(0, 1 << 32, 256, dtype=np.uint32)
    result = np.zeros((BLOCK, _ROW // 4), np.uint32)
    report = stofu.launch(module, grid=(1,), block=(BLOCK,), args=[source, result], engine="numpy", **options)
    assert not [finding for finding in report.findings if finding.severity == "error"], report.findings
    return result


class _Writer:
    """Registers v1 to v7 and s4 to s7 hold addresses and loop counts, and s32 and up hold masks."""

    def __init__(self, rng, virtual, wave_size, vgprs):
        self.rng = rng
        self.prefix = "v" if virtual else ""
        self.wave_size = wave_size
        self.vgprs = vgprs
        self.bits = f"b{wave_size}"
        self.exec, self.vcc = ("exec_lo", "vcc_lo") if wave_size == 32 else ("exec", "vcc")
        self.lines = []
        self.labels = 0
        self.depth = 0
        self.recent = 8
        self.source, self.result = self.named("s", 4, 2), self.named("s", 6, 2)
        self.row, self.lds_row, self.address = (self.named("v", number) for number in (1, 2, 3))

    def emit(self, *lines):
        self.lines += [f"gfx.{line}" for line in lines]

    def named(self, bank, first, count=1):
        return f"{self.prefix}{bank}" + (str(first) if count == 1 else f"[{first}:{first + count - 1}]")

    def v(self, count=1):
        return self.named("v", 8 + self.rng.randrange(self.vgprs - count + 1), count)

    def fresh(self):
        """A destination, which the next instructions tend to read."""
        self.recent = 8 + self.rng.randrange(self.vgprs)
        return self.named("v", self.recent)

    def used(self):
        return self.named("v", self.recent) if self.rng.random() < 0.5 else self.v()

    def s(self, count=1):
        return self.named("s", 8 + self.rng.randrange(8 // count) * count, count)

    def scalar(self):
        return self.rng.choice([self.s(), self.rng.choice(_CONSTANTS)])

    def any(self):
        return self.rng.choice([self.used(), self.scalar()])

    def mask(self, which=0):
        return self.named("s", 32 + 4 * self.depth + 2 * which, self.wave_size // 32)

    def label(self):
        self.labels += 1
        return f'"L{self.labels}"'

    def kernel(self, size):
        self.prologue()
        self.statements(size)
        for slot in range(self.vgprs // 2):
            self.emit(f"global_store_b32 {self.row}, {self.v()}, {self.result} offset:{128 + slot % 32 * 4}")
        self.emit("s_endpgm")
        attributes = f"lds = {BLOCK * _LDS_ROW}, block = [{BLOCK}], wavefront = {self.wave_size}"
        body = "\n  ".join(self.lines)
        return f"gfx.kernel @random(source: ptr, result: ptr) attributes {{{attributes}}} {{\n  {body}\n}}\n"

    def prologue(self):
        self.emit(
            f"s_load_b128 {self.named('s', 4, 4)}, s[0:1], 0",
            f"s_load_b256 {self.named('s', 8, 8)}, {self.source}, 0",
            f"v_lshlrev_b32 {self.row}, 8, v0",
            f"v_lshlrev_b32 {self.lds_row}, 5, v0",
            f"v_lshlrev_b32 {self.address}, 3, v0",
        )
        for number in range(self.vgprs):
            register = self.named("v", 8 + number)
            self.emit(f"global_load_b32 {register}, {self.address}, {self.source} offset:{number % 64 * 4}")
        for offset in (0, 16):
            self.emit(f"ds_store_b128 {self.lds_row}, {self.v(4)} offset:{offset}")
        self.compare(self.vcc)
        self.emit(f"s_cmp_lt_u32 {self.s()}, {self.s()}")

    def statements(self, count):
        simple = [self.arithmetic] * 6 + [self.copy] * 3 + [self.load, self.store, self.scalar_arithmetic] * 2
        simple += [self.select, self.wide, self.half, self.across_lanes, self.pair, self.chain]
        compound = [self.divergent_if] * 2 + [
            self.uniform_if,
            self.uniform_loop,
            self.divergent_loop,
            self.whole_wave,
            self.scrambled,
        ]
        while count > 0:
            inner = 0
            if self.depth < _MOST_DEPTH and self.rng.random() < 0.12:
                inner = self.rng.randint(1, min(count, 12))
                self.rng.choice(compound)(inner)
            elif self.depth == 0 and self.rng.random() < 0.05:
                self.rng.choice([self.exchange, self.matrix, self.unreachable])()
            else:
                self.rng.choice(simple)()
            count -= 1 + inner

    def nested(self, count):
        self.depth += 1
        self.statements(count)
        self.depth -= 1

    def arithmetic(self):
        first, second = self.any(), self.used()
        if self.rng.random() < 0.3:
            first, second = second, first
        if self.rng.random() < 0.1:
            self.emit(f"v_fma_f32 {self.fresh()}, {first}, {second}, -{self.v()}")
        else:
            self.emit(f"{self.rng.choice(_BINARY)} {self.fresh()}, {first}, {second}")

    def chain(self):
        """Two operations that may fuse, unless what stands between them or after them forbids it."""
        middle = self.fresh()
        self.emit(f"{self.rng.choice(_BINARY[:7])} {middle}, {self.any()}, {self.v()}")
        if self.rng.random() < 0.5:
            self.rng.choice([self.copy, self.load, self.scalar_arithmetic, self.store])()
        self.emit(f"{self.rng.choice(_BINARY[:7])} {self.used()}, {self.any()}, {middle}")

    def copy(self):
        source = self.any()
        choices = [f"v_mov_b32 {self.fresh()}, {source}"] * 3 + [f"s_mov_b32 {self.s()}, {self.scalar()}"]
        self.emit(
            self.rng.choice([*choices, f"s_mov_b64 {self.s(2)}, {self.rng.choice([self.s(2), -1, 5])}"])
        )

    def scalar_arithmetic(self):
        self.emit(f"{self.rng.choice(_SCALAR)} {self.s()}, {self.s()}, {self.scalar()}")

    def compare(self, result):
        self.emit(f"v_cmp_lt_u32 {result}, {self.v()}, {self.used()}")

    def select(self):
        if self.rng.random() < 0.7:
            self.compare(self.vcc)
        self.emit(f"v_cndmask_b32 {self.fresh()}, {self.v()}, {self.v()}, {self.vcc}")

    def wide(self):
        addend = self.rng.choice([self.v(2), self.s(2)])
        choices = [
            f"v_lshlrev_b64 {self.v(2)}, 3, {self.v(2)}",
            f"v_mad_co_u64_u32 {self.v(2)}, null, {self.v()}, {self.v()}, {addend}",
            f"v_add_co_u32 {self.v()}, {self.vcc}, {self.any()}, {self.v()}",
        ]
        self.emit(self.rng.choice(choices))

    def half(self):
        first, second, result = (f"{self.v()}.{self.rng.choice('lh')}" for _ in range(3))
        self.emit(f"v_add_nc_u16 {result}, {first}, {second}")

    def across_lanes(self):
        lane = self.rng.randrange(self.wave_size)
        choices = [
            f"v_readlane_b32 {self.s()}, {self.used()}, {lane}",
            f"v_writelane_b32 {self.v()}, {self.s()}, {lane}",
            f"v_readfirstlane_b32 {self.s()}, {self.used()}",
            f"v_mov_b32<dpp> {self.v()}, {self.used()} row_shr:1",
            f"v_add_nc_u32<dpp> {self.v()}, {self.used()}, {self.v()} row_xmask:3 bound_ctrl:1 fi:1",
            f"v_permlanex16_b32 {self.v()}, {self.used()}, {self.s()}, {self.s()} op_sel:[1,0]",
        ]
        self.emit(self.rng.choice(choices))

    def pair(self):
        """Registers one apart are in different banks."""
        if self.wave_size == 32:
            numbers = [8 + self.rng.randrange(self.vgprs - 1) for _ in range(3)]
            (d, a, b), (e, x, y) = ([self.named("v", each + step) for each in numbers] for step in (0, 1))
            first = self.rng.choice([f"v_dual_mov_b32 {d}, {a}", f"v_dual_fmac_f32 {d}, {a}, {b}"])
            second = self.rng.choice([f"v_dual_mov_b32 {e}, {x}", f"v_dual_add_nc_u32 {e}, {x}, {y}"])
            self.emit(f"{first} :: {second}")

    def load(self):
        count = self.rng.choice([1, 1, 2, 4])
        kind, width = self.rng.randrange(5), f"b{32 * count}"
        if kind == 0:
            self.emit(f"s_load_{width} {self.s(count)}, {self.source}, {16 * self.rng.randrange(32)}")
        elif kind == 1:
            self.emit(f"ds_load_{width} {self.v(count)}, {self.lds_row} offset:{self.rng.choice([0, 16])}")
        elif kind == 2:
            self.emit(f"global_load_{width} {self.v(count)}, {self.row}, {self.result} offset:{self.slot()}")
        else:
            name = self.rng.choice(["d16_b16", "d16_hi_b16", "b32", "b32"]) if count == 1 else width
            self.emit(f"v_and_b32 {self.address}, 0x1f0, {self.used()}")
            self.emit(f"global_load_{name} {self.v(count)}, {self.address}, {self.source}")

    def slot(self):
        return 16 * self.rng.randrange(8)

    def store(self):
        count = self.rng.choice([1, 1, 2])
        data = self.used() if count == 1 else self.v(count)
        choices = [
            f"global_store_b{32 * count} {self.row}, {data}, {self.result} offset:{self.slot()}",
            f"global_atomic_add_u32 {self.row}, {self.used()}, {self.result} offset:{self.slot() + 8}",
            f"ds_store_b{32 * count} {self.lds_row}, {data} offset:{self.rng.choice([0, 8, 16])}",
        ]
        self.emit(self.rng.choice(choices))

    def exchange(self):
        barrier = ("s_barrier_signal -1", "s_barrier_wait -1")
        self.emit(*barrier, f"v_xor_b32 {self.address}, {33 * _LDS_ROW}, {self.lds_row}")
        self.emit(f"ds_load_b32 {self.fresh()}, {self.address}", *barrier)

    def matrix(self):
        for _ in range(self.rng.randint(1, 2)):
            first, others = self.rng.sample([8, 16], 2)
            result = self.named("v", first, 256 // self.wave_size)
            a, b = (self.named("v", others + self.rng.randrange(7), 64 // self.wave_size) for _ in range(2))
            self.emit(f"v_wmma_i32_16x16x16_iu8 {result}, {a}, {b}, {result}")

    def unreachable(self):
        after = self.label()
        self.emit(f"s_branch {after}")
        self.arithmetic()
        self.emit(f"label {after}")

    def skipping(self, count):
        """Statements that may be jumped over when no lane is on."""
        after = self.label()
        if self.rng.random() < 0.6:
            self.emit(f"s_cbranch_execz {after}")
        self.nested(count)
        self.emit(f"label {after}")

    def divergent_if(self, count):
        """LLVM's two forms, and one that people write."""
        saved, condition, bits, style = self.mask(), self.mask(1), self.bits, self.rng.randrange(3)
        if style == 0:
            self.emit(f"s_mov_{bits} {saved}, {self.exec}", f"v_cmpx_lt_u32 {self.v()}, {self.used()}")
        else:
            self.compare(condition)
            self.emit(f"s_and_saveexec_{bits} {saved}, {condition}")
        if style == 1:
            self.emit(f"s_xor_{bits} {saved}, {self.exec}, {saved}")
        self.skipping((count + 1) // 2)
        if style == 1:
            self.emit(f"s_and_not1_saveexec_{bits} {saved}, {saved}")
        elif style == 2:
            self.emit(f"s_and_not1_{bits} {self.exec}, {saved}, {condition}")
        self.skipping(count // 2)
        self.emit(
            f"s_mov_{bits} {self.exec}, {saved}"
            if style == 2
            else f"s_or_{bits} {self.exec}, {self.exec}, {saved}"
        )

    def whole_wave(self, count):
        """Some lanes by a constant, whether they were on or not."""
        saved, lanes = self.mask(), self.rng.choice(["-1", "-1", "0xff0f", "0"])
        self.emit(f"s_mov_{self.bits} {saved}, {self.exec}", f"s_mov_{self.bits} {self.exec}, {lanes}")
        self.nested(count)
        self.emit(f"s_mov_{self.bits} {self.exec}, {saved}")

    def scrambled(self, count):
        """Mask logic with no structure."""
        saved, spare, bits = self.mask(), self.mask(1), self.bits
        self.emit(f"s_mov_{bits} {saved}, {self.exec}")
        self.compare(spare)
        for part in (count // 3, count // 3, count - count // 3 * 2):
            for _ in range(self.rng.randint(1, 2)):
                first, second = (self.rng.choice([saved, spare, self.exec, self.vcc, -1]) for _ in range(2))
                result = self.rng.choice([spare, self.exec])
                plain = f"s_{self.rng.choice(_LOGIC)}_{bits} {result}, {first}, {second}"
                self.emit(
                    self.rng.choice([plain, f"s_{self.rng.choice(_EXEC_LOGIC)}_{bits} {spare}, {first}"])
                )
            self.skipping(part)
        self.emit(f"s_mov_{bits} {self.exec}, {saved}")

    def uniform_if(self, count):
        other, after = self.label(), self.label()
        self.emit(f"s_bitcmp1_b32 {self.s()}, 2", f"s_cbranch_scc1 {other}")
        self.nested((count + 1) // 2)
        self.emit(f"s_branch {after}", f"label {other}")
        self.nested(count // 2)
        self.emit(f"label {after}")

    def uniform_loop(self, count):
        counter, top = self.named("s", 24 + self.depth), self.label()
        self.emit(f"s_mov_b32 {counter}, 0", f"label {top}")
        self.nested(count)
        self.emit(
            f"s_add_co_i32 {counter}, {counter}, 1", f"s_cmp_lt_u32 {counter}, 2", f"s_cbranch_scc1 {top}"
        )

    def divergent_loop(self, count):
        counter, done, bits, top = self.named("v", 4 + self.depth), self.mask(), self.bits, self.label()
        self.emit(f"v_and_b32 {counter}, 3, {self.used()}", f"s_mov_{bits} {done}, 0", f"label {top}")
        self.nested(count)
        self.emit(
            f"v_add_nc_u32 {counter}, -1, {counter}",
            f"v_cmp_gt_i32 {self.vcc}, 1, {counter}",
            f"s_or_{bits} {done}, {self.vcc}, {done}",
            f"s_and_not1_{bits} {self.exec}, {self.exec}, {done}",
            f"s_cbranch_execnz {top}",
            f"s_or_{bits} {self.exec}, {self.exec}, {done}",
        )
