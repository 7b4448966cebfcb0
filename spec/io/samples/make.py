"""Writes the files in this folder with PyTorch and NumPy. The specs need only the files."""
import argparse
import zipfile

import numpy as np
import torch

model = torch.nn.Sequential(torch.nn.Linear(2, 2, bias=False), torch.nn.Linear(2, 2))
model[1].weight = model[0].weight
model[0].weight.data = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
model[1].bias.data = torch.tensor([0.5, -0.5])
optimizer = torch.optim.SGD(model.parameters(), lr=0.25, momentum=0.5)
model(torch.ones(1, 2)).sum().backward()
weights = torch.arange(6).reshape(2, 3)
checkpoint = {
    "model": model.state_dict(),
    "optimizer": optimizer.state_dict(),
    "parameter": model[1].bias,
    "views": [weights, weights.T, weights[1], weights[0, :1].expand(2)],
    "bfloat16": torch.tensor([1.5, -2.0]).bfloat16(),
    "plain": {
        "numbers": (255, 65535, -1, 2**40, -(2**63), 0.1, True),
        "holes": [1, None, 3, None],
        "none": None,
        "texts": ["größe", b"a\xff", b"", bytearray(b"xy")],
        "set": {7},
        "torch": [torch.Size([2, 3]), torch.device("cpu"), torch.device("cuda", 1), torch.float16],
    },
}
torch.save(checkpoint, "checkpoint.pt")
torch.save(checkpoint, "checkpoint_protocol_5.pt", pickle_protocol=5)
torch.save({"args": argparse.Namespace(lr=0.1)}, "object.pt")

grid = np.arange(6).reshape(2, 3)
np.save("array.npy", np.asfortranarray(grid.astype(">f4")))
zipfile.ZIP64_LIMIT = 0  # so that a small archive has the records of one beyond 4 GB
np.savez_compressed("arrays.npz", ramp=np.arange(1000, dtype="i2") % 10, mask=grid > 2, half=np.float16(1.5))

scalars = [np.float64(0.75), np.float32(-1.5), np.float16(2), np.int64(-3), np.uint8(200), np.bool_(True)]
torch.save(scalars, "numpy_scalars.pt")
