"""Files as they really are: other encodings, PDFs, notebooks, long lines, and names that only look alike."""

import base64
import io
import json
import re

import pytest
from PIL import Image

from swarm.testing import call
from swarm.workspace.nearest import nearest_text

FRENCH = "Le garçon préfère le café à la crème, même en été, près de la fenêtre."
RUSSIAN = "Привет, как дела? Сегодня хорошая погода."
JAPANESE = "これは日本語のテストです。" * 4


def test_utf_8_with_a_stray_byte_is_still_utf_8(world):
    assert read(world, "a.txt", FRENCH.encode() + b"\xff").startswith(f"     1\t{FRENCH}\ufffd\n[A")


def read(world, name, content, **arguments):
    world.write({name: content})
    return world.run(call("Read", file_path=name, **arguments))[0]["content"]


def pdf(*texts):
    """A page for each text. Readers rebuild the table of offsets, so it has none."""
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(texts)}/Kids[{' '.join(f'{3 + 2 * n} 0 R' for n in range(len(texts)))}]>>",
    ]
    for number, text in enumerate(texts):
        font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 9000 99]/Contents {4 + 2 * number} 0 R{font}>>")
        drawing = f"BT /F 4 Tf 9 9 Td ({text}) Tj ET"
        objects.append(f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream")
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def picture(format):
    Image.new("RGB", (40, 40), "red").save(data := io.BytesIO(), format)
    return data.getvalue()


def notebook(source):
    outputs = [
        {"output_type": "stream", "text": ["42\n"]},
        {"data": {"image/png": base64.b64encode(picture("PNG")).decode()}},
    ]
    cells = [
        {"cell_type": "markdown", "source": "# Caf\u00e9"},
        {"cell_type": "code", "source": source, "outputs": outputs},
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(FRENCH, "utf-16"), (FRENCH, "utf-16-be"), (FRENCH, "cp1252"), (RUSSIAN, "cp1251"), (JAPANESE, "shift_jis")],
)
def test_text_in_another_encoding_is_shown_and_said_to_be(world, text, encoding):
    shown = read(world, "a.txt", f"{text}\r\nsecond\r\n".encode(encoding))
    assert shown.startswith(f"     1\t{text}\n     2\tsecond\n[The file is not UTF-8.")


def test_the_end_of_a_very_long_line_can_be_reached(world):
    line = "".join(f"{number:07}," for number in range(12_000))
    world.write({"a.min.js": f"short\r\n{line}\r\nlast"})

    def go_on(request):
        found = re.search(r"offset=(\d+), column=(\d+)", request.new)
        return call("Read", file_path="a.min.js", offset=int(found[1]), column=int(found[2]))

    results = world.run(call("Read", file_path="a.min.js"), *[go_on] * 4)
    parts = [re.search(r"     2\t([\d,]*)", result["content"])[1] for result in results]
    assert "".join(parts) == line


def test_a_pdf_is_read_by_its_pages(world):
    world.write({"a.pdf": pdf(*(f"Page text {number} " + "word " * 600 for number in range(1, 21)))})
    first, chosen, beyond = world.run(
        *(call("Read", file_path="a.pdf", **more) for more in ({}, {"pages": "2,19-"}, {"pages": "30"}))
    )
    assert first["content"].startswith("[Page 1 of 20]\nPage text 1 word")
    assert first["content"].endswith('Go on with pages="10-20".]')
    assert re.findall(r"Page text (\d+)", chosen["content"]) == ["2", "19", "20"]
    assert beyond["content"] == "The PDF has 20 pages."


def test_a_scanned_page_is_shown_as_a_picture_and_a_damaged_pdf_is_named(world):
    assert [block["type"] for block in read(world, "scan.pdf", picture("PDF"))] == ["image", "text"]
    assert "is damaged" in read(world, "bad.pdf", b"%PDF-1.4 nothing")


def test_a_notebook_is_shown_as_cells_with_their_outputs(world):
    image, text = read(world, "a.ipynb", notebook(["x = 1\n", 'print("x")']))
    assert image["type"] == "image"
    assert [line.partition("\t")[2] for line in text["text"].splitlines()] == [
        *("[Cell 1, markdown]", "# Caf\u00e9", "[Cell 2, code]", "x = 1", 'print("x")'),
        *("[Output of cell 2]", "42", "[Output of cell 2: picture 1]"),
    ]


def test_a_notebook_is_edited_as_it_is_shown_and_stays_as_it_was_laid_out(world):
    world.write({"a.ipynb": notebook(["x = 1\n", 'print("x")'])})
    edit = call("Edit", file_path="a.ipynb", old_string='1\nprint("x")', new_string='2\ny = "3"\nprint(y)')
    _, breaking = world.run(edit + call("Edit", file_path="a.ipynb", old_string="42", new_string='"'))
    assert (world.project / "a.ipynb").read_text() == notebook(["x = 2\n", 'y = "3"\n', "print(y)"])
    assert breaking["is_error"]


@pytest.mark.parametrize(
    ("real", "typed", "told"),
    [
        ("Shot 9.41\u202fAM.png", "Shot 9.41 AM.png", "U+202F NARROW NO-BREAK SPACE where you wrote ' '"),
        ("Ann\u2019s notes/a.txt", "Ann's notes/a.txt", "U+2019 RIGHT SINGLE QUOTATION MARK"),
        ("cafe\u0301.txt", "caf\u00e9.txt", "U+0301 COMBINING ACUTE ACCENT"),
        ("README.md", "readme.md", "'README' where you wrote 'readme'"),
        ("src/deep/utils.py", "utils.py", "another folder"),
    ],
)
def test_a_path_that_is_not_there_gets_the_nearest(world, real, typed, told):
    world.write({real: "a"})
    calls = call("Read", file_path=typed) + call("Edit", file_path=typed, old_string="a", new_string="b")
    for result in world.run(calls + call("Grep", pattern="a", path=typed)):
        assert real in result["content"]
        assert told in result["content"]


def test_the_nearest_path_is_never_one_that_may_not_be_read(world):
    world.write({"plans-2027.txt": "a"})
    (result,) = world.run(call("Read", file_path="plans-2026.txt"), options=("--deny", "Read(plans-2027.txt)"))
    assert "2027" not in result["content"]


@pytest.mark.parametrize(
    ("content", "wanted", "told"),
    [
        (
            "a\nsay \u201chi\u201d now\n",
            'say "hi" now',
            "line 2. It has U+201C LEFT DOUBLE QUOTATION MARK where you wrote '\"'",
        ),
        ("x = 1\nprice:\u00a010 euros\n", "price: 10", "line 2. It has U+00A0 NO-BREAK SPACE where you wrote ' '. The"),
        ("def f():\n\treturn one\n", "def f():\n    return one", "line 1. It has '\\t' where you wrote '    '. The"),
        ("first line  \nsecond line\n", "first line\nsecond line", "It has '  ' where you wrote nothing"),
        ("a\nb\ntotal = count(items) + 1\n", "total = count(item) + 1", "line 3. It has 's' where you wrote nothing"),
        ("log_in(user)\n", "l\u043eg_in(user)", "where you wrote U+043E CYRILLIC SMALL LETTER O"),
        ("x" * 20_000 + " it\u2019s marked here " + "y" * 20_000, "it's marked here", "has:\nit\u2019s marked here"),
        ("one\n", "     1\tone", "line numbers"),
    ],
    ids=range(8),
)
def test_a_quotation_that_is_not_there_gets_the_nearest(content, wanted, told):
    assert told in nearest_text(content, wanted)


def test_nothing_is_suggested_where_nothing_is_near(world):
    world.write({"a": "alpha beta\ngamma \u2013 delta\n"})
    far, near = world.run(
        *(call("Edit", file_path="a", old_string=old, new_string="x") for old in ("import os", "gamma - delta"))
    )
    assert far["content"] == "old_string is not in the file. Read the file and copy the text exactly."
    assert "U+2013 EN DASH" in near["content"]
