"""`stofu-opt`: read a file, run passes in the order given, and write the result."""

import argparse
import contextlib
import gc
import io
import logging
import re
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.printer import Printer

import stofu
from stofu import files, loading
from stofu.errors import Location, StofuError, suggestion
from stofu.passes import PREFIX, _remarks, pass_class, pass_names
from stofu.passes.interpret import Interpret
from stofu.pipeline import AfterPass, apply_passes, parse_passes, verify_after
from stofu.tools import common, expectations

_SEPARATOR = re.compile(r"^[ \t]*(?://|;) -----[ \t]*$", re.MULTILINE)
_TEXT = ("mlir", "asm")
# argparse would take the file after `--remap` for its options, so these flags are rewritten first.
_OPTIONAL_VALUE = ("--check-passes",)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stofu-opt",
        description="Reads a kernel, runs passes in the order given, and writes the result.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        add_help=False,
    )
    add = parser.add_argument
    add("input", nargs="?", default="-", help=".mlir, .s, .hsaco or .bin (default: standard input)")
    add("-h", "--help", action="store_true", help="show this message")
    add("-o", "--output", metavar="FILE", default="-", help="replaced only if everything succeeds")
    add("-f", "--frontend", choices=loading.KINDS, help="the input's kind (default: by its suffix, or mlir)")
    add("-t", "--target", choices=loading.KINDS, default="mlir", help="the output's kind (default: mlir)")
    add(
        "-p",
        "--passes",
        action="append",
        default=[],
        help="a pipeline: 'lower-logical,remap{vgpr-offset=10}'",
    )
    common.add_load_options(parser)
    add("--split-input-file", action="store_true", help="treat each part between '// -----' lines separately")
    add(
        "--verify-diagnostics",
        action="store_true",
        help="print errors as output; check expected-error comments",
    )
    add("--verify-each", action="store_true", help="verify after every pass")
    add(
        "--check-passes", metavar="LAUNCH", help="run --interpret's launch around each pass; stop at a change"
    )
    add("--print-op-generic", action="store_true", help="print the generic syntax")
    add("--print-debuginfo", action="store_true", help="print source locations")
    add("--print-between-passes", action="store_true", help="print the IR after each pass, on standard error")
    add("--time-passes", action="store_true", help="print each pass's time, on standard error")
    add("--remarks", action="store_true", help="say why passes left code alone")
    return parser


def _pass_help() -> str:
    lines = ['passes (--NAME, or --NAME="option=value option=value"):']
    for name in pass_names():
        kind = pass_class(name)
        options = [option.replace("_", "-") for option in kind.__dataclass_fields__ if option != "name"]
        summary = (kind.__doc__ or "").strip().partition("\n")[0]
        lines += [f"  --{name:22}{summary}", *([f"{'':26}options: {', '.join(options)}"] if options else [])]
    return "\n".join(lines)


def _as_pipeline_flags(words: Sequence[str]) -> Iterator[str]:
    """`--remap=x` becomes `--passes=remap{x}`, which keeps the order of the two spellings."""
    flags = {f"--{name}" for name in pass_names()}
    for word in words:
        flag, _, options = word.partition("=")
        if flag in flags:
            yield f"--passes={flag[2:]}{{{options.strip()}}}"
        else:
            yield f"{word}=" if word in _OPTIONAL_VALUE else word


def _parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    arguments, unknown = parser.parse_known_args(list(_as_pipeline_flags(words)))
    if arguments.help:
        parser.epilog = _pass_help()
        parser.print_help()
        parser.exit()
    for word in unknown:
        if not word.startswith("-"):
            hint = '; write options as --pass="name=value"' if "=" in arguments.input + word else ""
            raise StofuError(f"stofu-opt reads one file, but got '{arguments.input}' and '{word}'{hint}")
        known = [*re.findall(r"--[\w-]+", parser.format_help()), *(f"--{name}" for name in pass_names())]
        raise StofuError(f"unknown option '{word}'{suggestion(word.partition('=')[0], known)}")
    return arguments


class _Job:
    def __init__(self, arguments: argparse.Namespace):
        self.arguments = arguments
        self.passes = [each for text in arguments.passes for each in parse_passes(text)]
        self.piped = arguments.input == "-"
        self.name = "<stdin>" if self.piped else arguments.input
        self.kind = arguments.frontend or ("mlir" if self.piped else loading.kind_of(self.name))

    def run(self) -> int:
        outputs, failed = [], False
        for part in self._parts():
            try:
                outputs.append(
                    self._diagnose(part) if self.arguments.verify_diagnostics else self._compile(part)
                )
            except StofuError as error:
                print(error, file=sys.stderr)
                failed = True
        if not failed:
            self._write(b"// -----\n".join(outputs))
        return int(failed)

    def _parts(self) -> Iterator[str | bytes]:
        data = files.read_stream(sys.stdin.buffer, self.name) if self.piped else files.read_bytes(self.name)
        split = self.arguments.split_input_file
        if split and not (self.kind in _TEXT and self.arguments.target in _TEXT):
            raise StofuError("--split-input-file needs text input and output")
        if self.kind not in _TEXT:
            yield data
            return
        text, lines = files.decode(data, self.name), 0
        for part in _SEPARATOR.split(text) if split else [text]:
            yield "\n" * lines + part  # so that diagnostics give the file's own line numbers
            lines += part.count("\n")

    def _diagnose(self, part: str | bytes) -> bytes:
        error = None
        try:
            with contextlib.redirect_stderr(io.StringIO()) as messages:
                output = self._compile(part)
        except StofuError as caught:
            error, output = caught, f"{caught}\n".encode()
        expectations.check(part if isinstance(part, str) else "", self.name, error)
        return messages.getvalue().encode() + output

    def _compile(self, part: str | bytes) -> bytes:
        module = stofu.loads(part, self.kind, name=self.name, **common.load_options(self.arguments))
        with files.quoting(self.name, part if isinstance(part, str) else ""):
            try:
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    apply_passes(module, self.passes, self._hooks(module))
                return self._render(module, printed.getvalue())
            except StofuError as error:
                raise error.at(Location(self.name)) from None

    def _hooks(self, module: ModuleOp) -> list[AfterPass]:
        hooks: list[AfterPass] = []
        if self.arguments.print_between_passes:
            hooks.append(self._print_after)
        if self.arguments.verify_each:
            hooks.append(verify_after)
        if self.arguments.check_passes is not None:
            from stofu.differential import PassChecker

            (launch,) = parse_passes(f"interpret{{{self.arguments.check_passes}}}")
            assert isinstance(launch, Interpret)
            hooks.append(PassChecker(launch, module))
        if self.arguments.time_passes:
            clock = _Clock()
            return [clock.report, *hooks, clock.restart]
        return hooks

    def _print_after(self, ran: ModulePass, module: ModuleOp) -> None:
        print(f"// IR after {ran.name.removeprefix(PREFIX)}:\n{self._ir(module)}", end="", file=sys.stderr)

    def _ir(self, module: ModuleOp) -> str:
        stream, arguments = io.StringIO(), self.arguments
        printer = Printer(
            stream, print_generic_format=arguments.print_op_generic, print_debuginfo=arguments.print_debuginfo
        )
        printer.print_op(module)
        return stream.getvalue() + "\n"

    def _render(self, module: ModuleOp, printed: str) -> bytes:
        """`printed` holds the comments that passes wrote."""
        target = self.arguments.target
        if target in _TEXT:
            return (printed + (self._ir(module) if target == "mlir" else stofu.to_asm(module))).encode()
        sys.stderr.write(printed)
        return stofu.to_bytes(module) if target == "bin" else stofu.to_code_object(module)

    def _write(self, data: bytes) -> None:
        if self.arguments.output != "-":
            files.write_whole(self.arguments.output, data)
        elif self.arguments.target not in _TEXT and sys.stdout.isatty():
            raise StofuError("the output is binary; name a file with -o")
        else:
            sys.stdout.buffer.write(data)


class _Clock:
    def __init__(self) -> None:
        self.restart()

    def restart(self, *_: Any) -> None:
        self._start = time.perf_counter()

    def report(self, ran: ModulePass, _: ModuleOp) -> None:
        print(f"{time.perf_counter() - self._start:8.3f} s  {ran.name.removeprefix(PREFIX)}", file=sys.stderr)


def _run(argv: Sequence[str] | None) -> int:
    arguments = _parse_arguments(sys.argv[1:] if argv is None else argv)
    if arguments.remarks:
        logging.basicConfig(format="%(message)s")
        _remarks.LOGGER.setLevel(logging.INFO)
    with files.collector_paused():
        status = _Job(arguments).run()
        if (
            argv is None
        ):  # the process is about to end, and collecting a large module takes a third of the run
            gc.freeze()
        return status


def main(argv: Sequence[str] | None = None) -> int:
    return common.guarded(lambda: _run(argv))
