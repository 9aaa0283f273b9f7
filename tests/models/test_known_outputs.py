from pathlib import Path

import numpy as np

from runner.models.known_outputs import recall_or_run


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
