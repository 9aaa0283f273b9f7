from pathlib import Path

import numpy as np

from runner.models.known_outputs import RowOutputs, recall_or_run


def test_only_the_same_inputs_get_known_outputs_and_large_ones_are_not_kept():
    ran = []

    def model(inputs):
        ran.append(inputs["ids"].tolist())
        return {"z": inputs["ids"] * 2.0, "a": np.zeros(inputs["ids"].max())}

    asked = [[[1, 2]], [[1, 2]], [[1], [2]], [[1, 3]], [[10**5]], [[10**5]]]
    outputs = [recall_or_run(Path(), {"ids": np.array(ids)}, model) for ids in asked]
    assert ran == asked[1:]
    assert list(outputs[1]) == ["z", "a"]
    assert outputs[1]["z"].tolist() == [[2.0, 4.0]]


def test_rows_of_one_length_are_computed_together_and_each_gets_its_own_outputs():
    shapes = []

    def model(inputs):
        shapes.append(inputs["input_ids"].shape)
        return {"sum": inputs["input_ids"].sum(1)}

    rows = [{"input_ids": np.array([ids])} for ids in ([1], [2, 3], [4], [5, 6], [2, 3], [7, 8])]
    outputs = RowOutputs(model, iter(rows), Path())
    assert [outputs.of(row)["sum"].tolist() for row in rows] == [[1], [5], [4], [11], [5], [15]]
    assert shapes == [(1, 1), (3, 2), (1, 1)]
