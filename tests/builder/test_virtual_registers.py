"""The counterparts of the examples in StinkyTofu's guide to virtual registers."""

import re

import pytest

import stofu
from stofu.builder import Kernel, Register, Template, s, v, vs, vv


def lines(kernel):
    code = (line.partition(";")[0].partition("//")[0] for line in kernel.to_asm().splitlines())
    return [" ".join(line.split()) for line in code if re.match(r"\s*[sv]_", line)]


def test_registers_know_whether_they_are_virtual():
    assert (vv[2:5], vs[1]) == (Register("v", 2, 4, virtual=True), Register("s", 1, virtual=True))
    assert vv[0].virtual and not v[10].virtual


def test_a_virtual_register_resolves_to_any_offset():
    assert [vv[0].resolve(10), vv[0].resolve(20), vv[2:5].resolve(8)] == [v[10], v[20], v[10:13]]
    assert v[100].resolve(10) == v[100]


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ((vv[0], vv[1], vv[2]), "v_add_nc_u32 v10, v11, v12"),
        ((vv[0], vv[1], vs[0]), "v_add_nc_u32 v10, v11, s5"),
        ((vv[0], v[100], 42), "v_add_nc_u32 v10, v100, 42"),
    ],
)
def test_remap_changes_only_virtual_registers(operands, expected):
    k = Kernel()
    k.VAddU32(*operands, comment="add")
    k.remap(10, 5)
    assert lines(k) == [expected]


def test_clones_leave_the_original_alone():
    k = Kernel()
    k.VMovB32(vv[0], vv[1], comment="move")
    clones = [k.clone_and_remap(base, 0) for base in (10, 20, 30, 40)]
    assert [lines(clone) for clone in clones] == [[f"v_mov_b32 v{n}, v{n + 1}"] for n in (10, 20, 30, 40)]
    assert "logical.VMovB32 vv0, vv1" in str(k)


def test_abs_template_three_times():
    absolute, k = Template("abs"), Kernel()
    absolute.VSubI32(vv[2], 0, vv[0], comment="negate")
    absolute.VMaxI32(vv[1], vv[0], vv[2], comment="abs")
    for base in (10, 20, 30):
        k.append(absolute.clone_and_remap(base, 0))
    pairs = [(f"v_sub_nc_i32 v{n}2, 0, v{n}0", f"v_max_i32 v{n}1, v{n}0, v{n}2") for n in (1, 2, 3)]
    assert lines(k) == [line for pair in pairs for line in pair]
    assert k.to_asm().count("negate") == 3


def test_clones_keep_their_modifiers():
    k = Kernel()
    k.VMulF32(vv[1], -abs(vv[0]), 0.5, clamp=True)
    k.VMovB32(vv[1], vv[0], row_shr=1)
    multiply, move = lines(k.clone_and_remap(10))
    assert multiply == "v_mul_f32 v11, -|v10|, 0.5 clamp"
    assert "v11, v10 row_shr:1" in move


def test_clones_get_fresh_labels():
    spin, k = Template("spin"), Kernel()
    spin.SCBranchSCC1(spin.label("again"))
    k.label("again")
    for _ in range(2):
        k.append(spin.clone_and_remap(0))
    k.append(spin)
    labels = re.findall(r'gfx.label "(\w+)"', str(k))
    assert len(set(labels)) == 4
    assert re.findall(r'SCC1 "(\w+)"', str(k)) == labels[1:]


def test_overflow_is_refused_and_changes_nothing():
    k = Kernel()
    k.VMovB32(vv[0], 0)
    k.VMovB32(vv[6], s[0])
    before = str(k)
    with pytest.raises(stofu.StofuError, match="vv6 would become v256, but gfx1201 ends at v255"):
        k.remap(250)
    assert str(k) == before


def test_a_virtual_register_cannot_be_printed_or_run():
    k = Kernel()
    k.v_mov_b32(vv[0], 0)
    k.s_endpgm()
    with pytest.raises(stofu.StofuError, match="vv0 is a virtual register"):
        k.to_asm()
    with pytest.raises(stofu.StofuError, match="vv0 is a virtual register"):
        stofu.launch(k.module, grid=(1,), block=(1,), args=[])
