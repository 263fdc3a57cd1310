"""Turns a sentence encoder into an OpenVINO graph: `python -m model.matching.export ENCODER FOLDER`."""

import sys
from pathlib import Path

import openvino
import torch
from torch.export import Dim

from model.hub import Pretrained
from model.networks.encoders import TextEncoder

if __name__ == "__main__":
    tokens = torch.ones(1, 8, dtype=torch.int64)
    with torch.no_grad():
        program = torch.export.export(
            TextEncoder(Pretrained.named(sys.argv[1])).eval(),
            (tokens, tokens.clone()),
            dynamic_shapes=[{1: Dim.DYNAMIC}] * 2,
        )
    graph = openvino.convert_model(program)
    graph.reshape({0: [1, -1], 1: [1, -1]})
    openvino.save_model(graph, Path(sys.argv[2]) / "encoder.xml", compress_to_fp16=False)
