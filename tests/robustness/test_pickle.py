"""Process pools and cluster schedulers carry modules, findings and errors with pickle."""

import copy
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import stofu
from stofu.builder import Kernel
from stofu.dialects.locations import location_of
from tests.robustness import samples


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:  # which inherits no caches
        yield executor


def built_in_python():
    k = Kernel("k", {"out": "ptr"}, block=32)
    k.SEndpgm()
    return k.module


MODULES = {
    "assembly": lambda: stofu.loads(samples.ASSEMBLY, "asm", name="my é.s"),
    "name that is not UTF-8": lambda: stofu.loads("s_endpgm", "asm", name="k\udcff.s"),
    "ir": lambda: stofu.loads(samples.IR),
    "object": lambda: stofu.loads(stofu.to_code_object(stofu.loads(samples.ASSEMBLY, "asm")), "hsaco"),
    "gfx1200": lambda: stofu.loads("s_endpgm", "asm", arch="gfx1200", wave_size=64),
    "builder": built_in_python,
    "long": lambda: stofu.loads(".rept 3000\ns_nop 0\n.endr", "asm"),
    "deep macros": lambda: stofu.loads(".macro m n\n.if \\n\nm \\n-1\n.endif\ns_nop 0\n.endm\nm 98", "asm"),
    "empty": lambda: stofu.loads(""),
}


def places(module):
    return [location_of(op) for op in module.walk()]


@pytest.mark.parametrize("kind", MODULES)
def test_a_module_keeps_its_text_and_locations(kind):
    module = MODULES[kind]()
    for other in (pickle.loads(pickle.dumps(module)), copy.deepcopy(module)):
        assert str(other) == str(module)
        assert places(other) == places(module)


def test_a_module_goes_there_and_back(pool):
    module = pool.submit(samples.lowered, stofu.loads(samples.IR)).result()
    assert samples.result(module) == samples.RESULT  # which must leave nothing on it that cannot travel
    assert pool.submit(samples.result, module).result() == samples.RESULT


def test_a_module_keeps_its_tables(pool, monkeypatch):
    monkeypatch.chdir(samples.FOLDER.parent)
    module = stofu.loads("gfx.kernel @k {\nlogical.VFoo v0, v1, v2\n}", defs=[samples.FOLDER.name])
    monkeypatch.undo()
    assert "v_foo_f32 v0, v1, v2" in stofu.to_asm(pool.submit(samples.lowered, module).result())


def test_findings(pool):
    module = stofu.loads(samples.ASSEMBLY.replace("s_wait_kmcnt 0", ""), "asm", name="k.s")
    findings = pool.submit(stofu.lint, module).result()
    assert findings == stofu.lint(module)
    assert any(each.rule == "missing-wait" and each.locations[0].file == "k.s" for each in findings)


def test_an_error(pool):
    with pytest.raises(stofu.StofuError) as caught:
        pool.submit(stofu.loads, ".macro m\ns_oops 1\n.endm\nm", "asm", name="k.s").result()
    assert [place.line for place in caught.value.location.chain()] == [2, 4]
    assert str(caught.value).splitlines()[1] == "s_oops 1"


def test_a_trap(pool):
    module = stofu.loads(samples.ASSEMBLY.replace("s_wait_kmcnt 0", ""), "asm")
    with pytest.raises(stofu.Trap) as caught:
        pool.submit(stofu.launch, module, grid=1, block=32, args=[np.zeros(5, np.int32)], check=True).result()
    assert (caught.value.finding.rule, caught.value.finding.lane) == ("out-of-bounds", 5)
    assert caught.value.earlier[0].rule == "missing-wait"


def test_a_report(pool):
    module, options = (
        stofu.loads(samples.ASSEMBLY, "asm"),
        {"grid": 1, "block": 32, "args": [np.zeros(32, np.int32)]},
    )
    there = pool.submit(stofu.launch, module, count_lines=True, **options).result()
    assert there.counts == stofu.launch(module, count_lines=True, **options).counts
    stopped = pool.submit(stofu.launch, module, stop_at=40, **options).result().stopped
    assert stopped.read("v1", np.int32).tolist() == samples.RESULT
