import json
import shlex

import pandas as pd

from spkcore.config import BackendConfig
from spkcore.experiment.compare import compare
from spkcore.experiment.export import format_compare_command, format_latex_table
from spkcore.experiment.systems import contenders
from spkcore.metrics.costs import Costs


def test_exported_command_reproduces_comparison(cli, study, vectors_path):
    systems = contenders([BackendConfig(dimension=6), BackendConfig(dimension=2, score_norm="s-norm")])
    costs = Costs(2, 1, 0.05)
    comparison = compare({"": study}, systems, conditions=["tel-mic"], costs=costs)
    baseline = comparison.names[1]
    command = format_compare_command(str(vectors_path), systems, comparison.conditions, costs, baseline)
    status, stdout, _ = cli(*shlex.split(command)[1:], "--json")
    assert (status, json.loads(stdout)["results"]) == (0, comparison.build_rows(baseline))


def test_latex_table_escapes_header_caption_and_cells():
    table = pd.DataFrame({"a_b": ["[x] & y", None], "EER %": [0.123456, 2.0]})
    assert format_latex_table(table, "50% #1").splitlines() == [
        r"\begin{table}",
        r"\centering",
        r"\caption{50\% \#1}",
        r"\begin{tabular}{ll}",
        r"\toprule",
        r"a\_b & EER \% \\",
        r"\midrule",
        r"{[}x{]} \& y & 0.1235 \\",
        r" & 2 \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
