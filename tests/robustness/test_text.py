"""Users' text never turns into code, metadata structure or markup."""

from html.parser import HTMLParser

import pytest

import stofu
from stofu.dialects.attributes import to_python
from stofu.dialects.code import kernels_in
from tests.support import llvm, snippets

TEXTS = [
    "a\ns_trap 2",
    "a\rs_trap 2\f\v\x85\u2028s_trap 2",
    "*/ s_trap 2 /* ; // \\",
    "x\n.end_amdgpu_metadata\n",
    "a: [b, 'c\" #d",
    "<script>é</script>",
]
NAMES = ["123", "null", "v0", "a b", "a;b // c", "名", "<script>"]


def quoted(text):
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'


def kernel(name, text):
    return stofu.loads(
        f"""gfx.kernel @{quoted(name)} attributes {{metadata = {{".vec_type_hint" = {quoted(text)}}}}} {{
          gfx.comment {quoted(text)}
          gfx.s_nop 0 {{comment = {quoted(text)}}}
          gfx.s_endpgm
        }}""",
        name="<script>.mlir",
    )


def check(module, name, text):
    (found,) = kernels_in(module)
    assert found.symbol == name
    assert to_python(found.attributes["metadata"])[".vec_type_hint"] == text
    assert snippets.instructions(module)[:2] == ["s_nop 0", "s_endpgm"]


CASES = [*(("k", text) for text in TEXTS), *((name, name + "!") for name in NAMES)]


@pytest.mark.parametrize(("name", "text"), CASES)
def test_through_every_format(name, text):
    module = kernel(name, text)
    check(stofu.loads(str(module)), name, text)
    check(stofu.loads(stofu.to_asm(module), "asm"), name, text)
    check(stofu.loads(stofu.to_code_object(module), "hsaco"), name, text)


@llvm.required
@pytest.mark.parametrize(("name", "text"), CASES)
def test_llvm_reads_the_same(name, text):
    check(stofu.loads(llvm.link(stofu.to_asm(kernel(name, text))), "hsaco"), name, text)


@pytest.mark.parametrize("write", [stofu.to_asm, stofu.to_code_object])
def test_a_name_with_a_line_break_is_refused(write):
    with pytest.raises(stofu.StofuError, match="line breaks"):
        write(kernel("k\ns_trap 2", ""))


def test_html_report(tmp_path):
    path, tags, texts = tmp_path / "report.html", [], []
    stofu.run_passes(kernel("<script>", "<script>"), f'report-cost{{format=html output="{path}"}}')
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(path.read_text())
    assert "script" not in tags
    assert any("<script>" in text for text in texts)
