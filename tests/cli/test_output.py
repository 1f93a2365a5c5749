import json

import numpy as np

from spkcore.cli.output import format_table, print_result
from spkcore.utils.notices import Notice


def test_format_table_keeps_cell_text_unchanged():
    cells = [["007", "1.50"], ["[bold]x[/bold]", "1e3"]]
    header, _, *lines = format_table(["Speaker", "Value"], cells).splitlines()
    assert [line.split() for line in lines] == cells
    assert lines[0].index("1.50") == lines[1].index("1e3") == header.index("Value")


def test_print_result_encodes_notices_and_numpy_values(capsys):
    result = {"warnings": (Notice("clipped", "It is clipped."),), "llr": np.float32(0.5), "counts": np.arange(2)}
    print_result(result, "unused", as_json=True)
    assert json.loads(capsys.readouterr().out) == {"warnings": ["It is clipped."], "llr": 0.5, "counts": [0, 1]}
