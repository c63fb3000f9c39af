"""Lines of assembly to test with, and what llvm-mc makes of them."""

import re
import subprocess
from pathlib import Path

from tests.support import llvm

SPECIALS = [
    "vcc_lo", "vcc_hi", "vcc", "exec_lo", "exec_hi", "exec", "m0", "null", "off", "src_scc",
    "src_shared_base",
]  # fmt: skip
NUMBERS = [
    "0", "1", "3", "31", "64", "65", "-1", "-16", "-17", "127", "255", "0x3c00", "0x3f80", "0x8000", "0xffff",
    "0x10000", "-32768", "0x7fffff", "0x3f800000", "0x3ff00000", "0x80000000", "0xfffffff0", "0xffffffff",
    "0x100000000", "0x3ff0000000000000", "0.5", "-4.0", "1.0", "1.5", "0.0", "-0.0", "0.1", "0.15915494",
    "65536.0", "1e-7", "lit(1)", "lit(0x1234)", "lit(-1)", "lit(1.0)",
]  # fmt: skip
SWIZZLES = [
    "QUAD_PERM,3,0,1,1", 'BITMASK_PERM,"01pip"', "BROADCAST,8,3", "BROADCAST,4,4", "SWAP,2", "SWAP,3",
    "REVERSE,16", "FFT,9", "ROTATE,1,7",
]  # fmt: skip


TABLES = Path(__file__).parents[1] / "corpus" / "isa"


def samples(name):
    """(bytes, line) for each row of a table that llvm-mc wrote."""
    rows = (row.split("\t") for row in (TABLES / name).read_text().splitlines())
    return [(bytes.fromhex(code), line) for code, line in rows]


class Lines:
    """Random lines, near enough to legal that an assembler accepts about half of them."""

    def __init__(self, target, random, wave_size, halves):
        self.target = target
        self.random = random
        self.wave_size = wave_size
        self.halves = halves
        modifiers = target.definitions.modifiers.values()
        self.every_modifier = [modifier for group in modifiers for modifier in group]
        self.duals = [spec for spec in target.specs.values() if "VOPD" in spec.flags]

    def chance(self, probability):
        return self.random.random() < probability

    def line(self, spec):
        text = self.single(spec)
        return f"{text} :: {self.single(self.random.choice(self.duals))}" if spec in self.duals else text

    def single(self, spec):
        form = self.random.choice(spec.forms)
        name = self.random.choice((spec.mnemonic, spec.mnemonic, *spec.aliases))
        offered = [each for each in form.modifiers if self.chance(0.25)]
        suffix = form.suffix if self.chance(0.5) else ""
        if form.extensions and self.chance(0.25):
            extension = self.random.choice(form.extensions)
            offered += [self.random.choice([m for m in extension.modifiers if m.field == extension.required])]
            offered += [m for m in extension.modifiers if m.field != extension.required and self.chance(0.3)]
            suffix = suffix and {"e32": "dpp", "e64": "e64_dpp"}[suffix]
        if self.chance(0.05):
            offered.append(self.random.choice(self.every_modifier))
        if self.chance(0.02):
            suffix = self.random.choice(("e32", "e64", "dpp", "e64_dpp"))
        offered.sort(key=lambda each: each.rank if self.chance(0.97) else 0)
        slots = [slot for slot in form.slots if not slot.options & {"OPT", "RTN"} or self.chance(0.7)]
        dropped = [each.changes for each in offered if "DROPS" in each.options]
        slots = [slot for slot in slots if slot.field not in dropped]
        operands = ", ".join(self.operand(slot, offered) for slot in slots)
        return " ".join([f"{name}_{suffix}" if suffix else name, operands, *map(self.modifier, offered)])

    def operand(self, slot, modifiers):
        kind = self.target.definitions.types[slot.kind]
        count = (slot.bits + 31) // 32
        if slot.lane_mask:
            count = self.wave_size // 32
        elif "WAVE" in slot.options:
            count = max(1, count * 32 // self.wave_size)
        elif "SADDR" in slot.options:
            count = self.random.choice((1, 2))
        elif sizes := [size for each in modifiers if each.changes == slot.field for size in each.sizes]:
            count = self.random.choice(sizes) // 32
        count += sum(each.widens == slot.field for each in modifiers) - ("OFF" in slot.options)
        classes = sorted(kind.accepts - {"label"}) + ["literal"] * bool(kind.span or "IMM" in slot.options)
        classes += [each for each in ("vgpr", "agpr", "sgpr") if each in classes] * 3 + ["call"] * 2 * bool(
            kind.calls
        )
        if self.chance(0.06):
            classes = ["vgpr", "sgpr", "literal", "special"]
        text = self.of_class(self.random.choice(classes) if count else "off", slot, count + self.chance(0.02))
        if self.chance(0.12 if slot.dtype.startswith("f") and not slot.is_destination else 0.01):
            return self.random.choice(("neg({})", "abs({})", "-|{}|")).format(text)
        if any(each.field == "src0_sel" for each in modifiers) and self.chance(0.2):
            return f"sext({text})"
        return text

    def of_class(self, kind, slot, count):
        if kind in ("vgpr", "agpr", "sgpr"):
            return self.register(kind[0], max(count, 1), slot)
        if kind in ("inline", "literal"):
            return self.random.choice(NUMBERS[:8] if kind == "inline" else NUMBERS)
        if kind == "call":
            return self.calls(self.target.definitions.types[slot.kind])
        fitting = [name for name in SPECIALS if kind in name and (name == kind) == (count == 2)]
        return self.random.choice(fitting or [name for name in SPECIALS if name == kind] or SPECIALS)

    def register(self, bank, count, slot):
        if bank != "s":
            first = self.random.randrange(self.random.choice((8, 128, 257)))
            if (step := self.target.arch.alignment(bank, count)) > 1 and self.chance(0.95):
                first -= first % step
        else:
            bank = "ttmp" if self.chance(0.1) else "s"
            first = self.random.randrange(self.random.choice((6, 17) if bank == "ttmp" else (6, 107)))
            first -= first % min(4, 1 << (count - 1).bit_length()) if self.chance(0.95) else 0
        if count > 1:
            return f"{bank}[{first}:{first + count - 1}]"
        half = self.halves and bank == "v" and (slot.takes_half or self.chance(0.01))
        return f"{bank}{first}{self.random.choice(('.l', '.h')) if half else ''}"

    def calls(self, kind):
        names = self.random.sample(list(kind.calls), self.random.randint(1, min(3, len(kind.calls))))
        return kind.separator.join(f"{name}({self.call_arguments(kind.calls[name])})" for name in names)

    def call_arguments(self, parameters):
        given = [each for each in parameters if each.default is None] if self.chance(0.5) else parameters
        return ", ".join(
            str(self.random.choice(list(each.names) or range((1 << each.bits.width) + 1))) for each in given
        )

    def modifier(self, modifier):
        name, pick = modifier.spelling, self.random.choice
        if modifier.operands or modifier.elements:
            count, width = modifier.elements or (self.random.randint(1, 4), 1)
            return f"{name}:[{','.join(str(self.random.randrange(1 << width)) for _ in range(count))}]"
        if "SWIZZLE" in modifier.options and self.chance(0.7):
            return f"{name}:swizzle({pick(SWIZZLES)})"
        if modifier.values and not (modifier.span and self.chance(0.3)):
            value = pick(list(modifier.values))
            return f"{name}:[{value}]" if "BRACKETS" in modifier.options else f"{name}:{value}"
        if modifier.span:
            least, most = modifier.span
            inside = [self.random.randint(least, most) for _ in range(8)]
            return f"{name}:{pick((least - 1, least, most, most + 1, *inside))}"
        return name


def assembled(lines, wave_size=32, halves=False, arch="gfx1201"):
    """For each line, llvm-mc's bytes, or None if it refuses the line."""
    flags = [llvm.TRUE16] * halves + ["-mattr=+wavefrontsize64"] * (wave_size == 64)
    text = "".join(f"line{number}: {line}\n" for number, line in enumerate(lines))
    command = ["llvm-mc-22", *llvm.target(arch), "-show-encoding", *flags]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode not in (0, 1):  # a few malformed lines crash it
        if len(lines) == 1:
            return [None]
        middle = len(lines) // 2
        parts = lines[:middle], lines[middle:]
        return [code for part in parts for code in assembled(part, wave_size, halves, arch)]
    refused = {int(number) - 1 for number in re.findall(r"^<stdin>:(\d+):\d+: error", done.stderr, re.M)}
    outputs = re.split(r"^line\d+:", done.stdout, flags=re.M)[1:]
    assert len(outputs) == len(lines)
    codes = [None if number in refused else llvm.ENCODED.search(each) for number, each in enumerate(outputs)]
    return [code and bytes(int(byte, 16) for byte in code[2].split(",")) for code in codes]
