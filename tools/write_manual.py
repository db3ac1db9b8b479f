"""Write the parts of the manual that Foveate makes: the operator reference, and each subject's picture.

python -m tools.write_manual
"""

from collections import defaultdict
from pathlib import Path

from PIL import Image

from foveate import ops
from foveate.chunks.describing import description, facts
from foveate.demo.subjects import SUBJECTS, Pictures

DOCS = Path(__file__).parents[1] / "docs"

_HEAD = """# Operator reference

`make manual` writes this page from the registry. Each operator is a function in `foveate.ops`, an argument
for `foveate.apply`, a step of sweeps, and a command: `foveate run NAME` or `foveate score NAME`.
"""
_WIDTH, _GAP = 1100, 6


def reference() -> str:
    subjects = defaultdict(list)
    for _, operator in sorted(ops.registry().items()):
        subjects[operator.function.__module__.split(".")[2]].append(operator)
    lines = [_HEAD, "| Subject | Operators |\n|---|---|"]
    for subject, own in sorted(subjects.items()):
        lines.append(f"| {subject} | {', '.join(f'[{each.name}](#{each.name})' for each in own)} |")
    for operator in (each for _, own in sorted(subjects.items()) for each in own):
        extra = f" It needs the extra `{operator.extra}`." if operator.extra else ""
        lines += [
            f"\n## {operator.name}\n",
            description(operator.function) + extra,
            "\n| | Name | Meaning |\n|---|---|---|",
        ]
        lines += [
            f"| {verb} | `{name}` | {meaning.replace('|', '&#124;')} |"
            for verb, name, meaning in facts(operator)
        ]
    return "\n".join(lines) + "\n"


def side_by_side(pictures: Pictures) -> Image.Image:
    aspects = [each.shape[1] / each.shape[0] for each in pictures.values()]
    height, left = int((_WIDTH - _GAP * (len(aspects) - 1)) / sum(aspects)), 0
    sheet = Image.new("RGB", (_WIDTH, height), "white")
    for each, aspect in zip(pictures.values(), aspects, strict=True):
        sheet.paste(part := Image.fromarray(each).resize((int(aspect * height), height)), (left, 0))
        left += part.width + _GAP
    return sheet


if __name__ == "__main__":
    (DOCS / "reference.md").write_text(reference())
    for name, subject in SUBJECTS.items():
        side_by_side(subject.draw(subject.scene())).save(DOCS / "pictures" / f"{name}.jpg", quality=85)
