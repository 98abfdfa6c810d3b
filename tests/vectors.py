"""Access to the outputs of the authors' networks for synthetic weights."""

import runpy
from types import SimpleNamespace

import numpy as np
import torch

TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-9}


class Vector:
    def __init__(self, shared, name):
        folder = shared / "vectors"
        self.fill = SimpleNamespace(**runpy.run_path(str(folder / "fill.py")))
        self.expected = dict(np.load(folder / f"{name}.npz"))
        seed = int(self.expected["seed"])
        arrays = self.fill.fill_state_dict(
            self.fill.load_shapes(folder / f"{name}.keys.json"), seed
        )
        self.state = {key: torch.from_numpy(np.asarray(value)) for key, value in arrays.items()}
        self.images = torch.from_numpy(self.fill.make_input(self.expected["input_shape"], seed))

    def check(self, key, actual):
        values = actual.detach().numpy()
        if key != "logits":
            assert values.shape == tuple(self.expected[f"{key}_shape"])
            values = self.fill.sample(values)
        tolerance = TOLERANCE[actual.dtype]
        np.testing.assert_allclose(values, self.expected[key], rtol=tolerance, atol=tolerance)
