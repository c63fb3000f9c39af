"""Takes down the waits and hints that depend on the order of instructions, and puts them up again."""

from __future__ import annotations

from stofu.analysis.editing import Editor
from stofu.passes.fix_hazards import fix_hazards
from stofu.passes.insert_waits import insert_waits
from stofu.passes.scheduling.clauses import form_clauses
from stofu.passes.strip_waits import strip_waits


def strip(editor: Editor) -> None:
    for index, resolved in enumerate(editor.flow.resolved):
        if not resolved.flags.isdisjoint(("Clause", "DelayAlu")) or resolved.flags >= {"Nop", "VALU"}:
            editor.remove(index)
    editor.commit()
    strip_waits(editor, alu=True)


def restore(editor: Editor) -> None:
    insert_waits(editor)
    fix_hazards(editor)
    form_clauses(editor)
